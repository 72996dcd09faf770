//! The licence names of Debian's copyright files, as SPDX expressions.

use std::collections::{BTreeMap, BTreeSet};

/// Debian's short names, in lower case, and what SPDX calls each. The GNU licences follow a rule.
const SPDX_IDS: [(&str, &str); 17] = [
    ("apache-2", "Apache-2.0"),
    ("apache-2.0", "Apache-2.0"),
    ("artistic-2.0", "Artistic-2.0"),
    ("bsd-2-clause", "BSD-2-Clause"),
    ("bsd-3-clause", "BSD-3-Clause"),
    ("bsd-4-clause", "BSD-4-Clause"),
    ("bsl-1.0", "BSL-1.0"),
    ("cc0-1.0", "CC0-1.0"),
    ("curl", "curl"),
    ("expat", "MIT"),
    ("isc", "ISC"),
    ("mit", "MIT"),
    ("mpl-1.1", "MPL-1.1"),
    ("mpl-2.0", "MPL-2.0"),
    ("openssl", "OpenSSL"),
    ("x11", "X11"),
    ("zlib", "Zlib"),
];
const GNU_IDS: [&str; 7] = [
    "GPL-1.0", "GPL-2.0", "GPL-3.0", "LGPL-2.0", "LGPL-2.1", "LGPL-3.0", "AGPL-3.0",
];

/// The licences that SPDX has no name for, which a document must list: each one's ID, and its name as written.
#[derive(Default)]
pub struct OtherLicences(pub BTreeMap<String, String>);

impl OtherLicences {
    /// The expression for files under each of `licences`, or `None` if there is none.
    pub fn expression(&mut self, licences: &BTreeSet<String>) -> Option<String> {
        let mut terms = BTreeSet::new();
        // `and` binds more closely than `or`, unless a comma comes before it.
        for term in licences.iter().flat_map(|line| line.split(", and ")) {
            let mut choices = Vec::new();
            for choice in term.split(" or ") {
                let ids = Vec::from_iter(choice.split(" and ").map(|name| self.id(name)));
                choices.push(ids.join(" AND "));
            }
            terms.insert(match &choices[..] {
                [only] => only.clone(),
                _ => format!("({})", choices.join(" OR ")),
            });
        }
        (!terms.is_empty()).then(|| Vec::from_iter(terms).join(" AND "))
    }

    fn id(&mut self, name: &str) -> String {
        let name = name.trim_matches([' ', ',']);
        let known = SPDX_IDS
            .iter()
            .find(|(own, _)| own.eq_ignore_ascii_case(name));
        if let Some(id) = known.map(|(_, id)| id.to_string()).or(gnu_id(name)) {
            return id;
        }
        let is_illegal = |c: char| !c.is_ascii_alphanumeric() && c != '.';
        let word = name.replace('+', "-or-later").replace(is_illegal, "-");
        let id = format!(
            "LicenseRef-{}",
            if word.is_empty() { "unnamed" } else { &word }
        );
        self.0.entry(id.clone()).or_insert_with(|| name.to_owned());
        id
    }
}

/// Debian's `GPL-2+` is SPDX's `GPL-2.0-or-later`.
fn gnu_id(name: &str) -> Option<String> {
    let name = name.to_ascii_uppercase();
    let later = name.strip_suffix('+').or(name.strip_suffix("-OR-LATER"));
    let stem = later.or(name.strip_suffix("-ONLY")).unwrap_or(&name);
    let is_meant = |id: &&str| *id == stem || id.strip_suffix(".0") == Some(stem);
    let id = GNU_IDS.into_iter().find(is_meant)?;
    let ending = if later.is_some() { "or-later" } else { "only" };
    Some(format!("{id}-{ending}"))
}
