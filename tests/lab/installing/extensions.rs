//! Builds the extensions of `extensions.txt`, each into `out/VERSION/NAME`.

use testkit::Project;

/// Builds all of them, or only those whose name and version `is_wanted` accepts.
pub fn build(is_wanted: impl Fn(&str, &str) -> bool) -> Project {
    let project = Project::new();
    for entry in include_str!("extensions.txt").split("\n== ").skip(1) {
        let (title, body) = entry.split_once('\n').unwrap();
        let (name, versions) = title.split_once(' ').unwrap();
        for version in versions.split(' ') {
            if is_wanted(name, version) {
                build_one(&project, name, version, &body.replace("VERSION", version));
            }
        }
    }
    project
}

fn build_one(project: &Project, name: &str, version: &str, body: &str) {
    let directory = format!("recipes/{version}/{name}");
    let body = format!("\n{body}");
    let mut parts = body.split("\n-- ");
    let keys = parts.next().unwrap();
    project.write(
        &format!("{directory}/payload/usr/share/{name}/version"),
        version,
    );
    for file in parts {
        let (path, text) = file.split_once('\n').unwrap();
        let within = if path.starts_with('/') { "payload" } else { "" };
        let path = format!("{directory}/{within}/{path}");
        let text = format!("{}\n", text.trim_end());
        if text.starts_with("#!") {
            project.write_executable(&path, text);
        } else {
            project.write(&path, text);
        }
    }
    let mut recipe = format!(
        "schema: 1\nname: {name}\nversion: {version}\narch: amd64\n\
         sources: {{payload: {{path: payload}}}}{keys}\n"
    );
    if !keys.contains("\nbase:") {
        recipe += "base: {distro: any}\n";
    }
    let file = format!("{directory}/recipe.yaml");
    project.write(&file, recipe);
    let output = format!("out/{version}");
    project.run(&["build", &file, "-o", &output]).succeeds();
}
