//! Completions and man pages.

use crate::support::Project;

#[test]
fn bash_completes_commands_and_their_options() {
    let project = Project::plain(&[]);
    project.write("script", project.assent(&["completions", "bash"]).exits(0).stdout);
    let offers = |words: &str, last: &str| {
        project.sh(&format!(
            "bash -c '. ./script; COMP_WORDS=({words} {last}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _assent assent {last} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}'"
        ))
    };
    assert_eq!(offers("assent", "disca"), "discard\n");
    assert_eq!(offers("assent run", "--no-l"), "--no-land\n");
    project.assent(&["completions", "csh"]).exits(2).says("bash");
}

#[test]
fn every_listed_command_has_a_man_page_that_holds_no_secret() {
    let mut project = Project::plain(&[]);
    project.env.extend(["ASSENT_TOKEN", "ASSENT_DATABASE"].map(|name| (name.into(), "not-for-a-page".into())));
    project.assent(&["man-pages", "man/man1"]).exits(0);
    let help = project.assent(&["-h"]).exits(0).stdout;
    let rows = help.lines().filter_map(|line| line.strip_prefix("  "));
    let names = rows.filter(|row| row.starts_with(char::is_lowercase)).filter_map(|row| row.split(' ').next());
    let names: Vec<_> = names.filter(|name| *name != "help").collect();
    assert!(names.contains(&"run"), "{help}");
    for name in names.into_iter().chain(["credential-add"]) {
        let page = project.read(&format!("man/man1/assent-{name}.1")).expect(name);
        assert!(page.contains(".SH SYNOPSIS") && !page.replace('\\', "").contains("not-for-a-page"), "{page}");
    }
    project.assent(&["man-pages", "man/man1/assent.1"]).exits(1).says("cannot write to man/man1/assent.1");
}
