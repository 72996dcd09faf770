//! Host settings in the syntax of sysusers.d, tmpfiles.d, modules-load.d and sysctl.d.

use crate::extension::host::{HostPath, HostSettings};

pub fn accounts(host: &HostSettings) -> String {
    let mut text = String::new();
    for group in &host.groups {
        text += &format!("g {group} -\n");
    }
    for user in &host.users {
        let uid = user.uid.map_or("-".to_owned(), |uid| uid.to_string());
        let home = user.home.as_ref().map(|home| quoted(home.as_str()));
        let home = home.as_deref().unwrap_or("-");
        text += &format!("u {} {uid} - {home}\n", user.name);
        for group in &user.groups {
            text += &format!("m {} {group}\n", user.name);
        }
    }
    text
}

pub fn directories(host: &HostSettings) -> String {
    let line = |directory| tmpfiles_line('d', directory, None) + "\n";
    let all = host.directories.iter();
    let enforced = all.filter(|directory| !directory.only_if_absent);
    enforced.map(line).collect()
}

pub fn modules(host: &HostSettings) -> String {
    let line = |module| format!("{module}\n");
    host.modules.iter().map(line).collect()
}

pub fn sysctls(host: &HostSettings) -> String {
    let line = |(name, value)| format!("{name} = {value}\n");
    host.sysctls.iter().map(line).collect()
}

/// The path below `/proc/sys`. In a name with dots, a slash stands for a dot, as in `eth0/100`.
pub fn sysctl_path(name: &str) -> String {
    let first_separator = name.chars().find(|c| matches!(c, '.' | '/'));
    if first_separator == Some('/') {
        return name.trim_start_matches('/').to_owned();
    }
    let parts: Vec<_> = name.split('.').map(|part| part.replace('/', ".")).collect();
    parts.join("/")
}

pub fn tmpfiles_line(kind: char, entry: &HostPath, argument: Option<&str>) -> String {
    let line = format!("{kind} {} {} -", quoted(entry.path.as_str()), access(entry));
    match argument {
        Some(argument) => format!("{line} {}", escaped(argument)),
        None => line,
    }
}

/// The mode, owner and group, as tmpfiles.d has them.
pub fn access(entry: &HostPath) -> String {
    let fields = [&entry.mode, &entry.owner, &entry.group];
    let fields = fields.map(|field| field.as_deref().unwrap_or("-"));
    fields.join(" ")
}

/// A `%` would start a specifier.
fn quoted(field: &str) -> String {
    let field = field.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", field.replace('%', "%%"))
}

/// A line's last field takes no quotes, only the escapes of C.
fn escaped(argument: &str) -> String {
    let escape = |c: char| match c {
        '%' => "%%".to_owned(),
        ' ' | '\\' | '"' | '\'' | '\0'..='\x1f' | '\x7f' => format!("\\x{:02x}", u32::from(c)),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    argument.chars().map(escape).collect()
}
