#!/bin/bash
# Gives grype a database of invented vulnerabilities, since its own cannot be fetched without a network.
# Each is recorded as the real ones are: for a distribution's source package, or for a CPE.
set -euo pipefail

# An import creates every table but this one.
sqlite3 empty.db "create table db_metadata (build_timestamp datetime, model integer, revision integer, addition integer);
  insert into db_metadata values (datetime('now'), 6, 1, 0);"
grype db import empty.db
cp "$GRYPE_DB_CACHE_DIR/6/vulnerability.db" invented.db

sqlite3 -bail invented.db <<'SQL'
create temp table invented (id, name, provider, release, subject, format, versions);
insert into invented values
  (1, 'TEST-SOURCE',        'debian', 13,   'yajl',          'deb', '< 99'),
  (2, 'TEST-OTHER-RELEASE', 'debian', 12,   'yajl',          'deb', '< 99'),
  (3, 'TEST-FIXED',         'debian', 13,   'yajl',          'deb', '< 1'),
  (4, 'TEST-GVISOR',        'nvd',    null, 'google:gvisor', '',    '< 20240801.0'),
  (5, 'TEST-GVISOR-FIXED',  'nvd',    null, 'google:gvisor', '',    '< 20240101.0'),
  (6, 'TEST-GO',            'nvd',    null, 'golang:go',     '',    '< 99');

insert into providers (id) select distinct provider from invented;
insert into blobs select id, json_object('id', name) from invented;
insert into vulnerability_handles (id, name, status, provider_id, blob_id)
  select id, name, 'active', provider, id from invented;
insert into blobs select 100 + id, json_object('ranges',
  json_array(json_object('version', json_object('type', format, 'constraint', versions)))) from invented;

insert into operating_systems (id, name, release_id, major_version, minor_version, label_version, codename, channel)
  values (12, 'debian', 'debian', '12', '', '', 'bookworm', ''), (13, 'debian', 'debian', '13', '', '', 'trixie', '');
insert into packages (ecosystem, name) select distinct format, subject from invented where provider = 'debian';
insert into affected_package_handles (vulnerability_id, operating_system_id, package_id, blob_id)
  select invented.id, release, packages.id, 100 + invented.id from invented join packages on packages.name = subject;

insert into cpes (part, vendor, product) values ('a', 'google', 'gvisor'), ('a', 'golang', 'go');
insert into affected_cpe_handles (vulnerability_id, cpe_id, blob_id)
  select invented.id, cpes.id, 100 + invented.id from invented join cpes on vendor || ':' || product = subject;
SQL
grype db import invented.db
