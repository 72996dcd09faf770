//! The report as JUnit's XML, which CI systems show.

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::report::{Case, Report};
use crate::node::Proof;
use crate::support::error::{Error, Result};
use crate::support::secrets::redact;

const SUITE: &str = "nodegraft";
const NOT_REACHED: &str = "another case has failed first";

impl Report {
    pub fn junit(&self) -> Result<Vec<u8>> {
        document(&self.cases)
    }

    /// The report of a run that ended before it had any result.
    pub fn junit_of_error(error: &Error) -> Result<Vec<u8>> {
        let errors = [error].into_iter().chain(&error.report().findings);
        let lines = Vec::from_iter(errors.map(Error::to_string));
        document(&[Case::failed_boot(lines.join("\n"))])
    }
}

/// An unproven case fails the command, so it is a failure here too.
fn document(cases: &[Case]) -> Result<Vec<u8>> {
    let failures = cases.iter().filter(|case| case.result != Proof::Proven);
    let (tests, failures) = (cases.len().to_string(), failures.count().to_string());
    let totals = [("name", SUITE), ("tests", &tests), ("failures", &failures)];
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites")
        .with_attributes(totals)
        .write_inner_content(|xml| {
            let suite = xml.create_element("testsuite").with_attributes(totals);
            suite.write_inner_content(|xml| {
                cases.iter().try_for_each(|case| write_case(xml, case))
            })?;
            Ok(())
        })?;
    Ok([xml.into_inner(), b"\n".to_vec()].concat())
}

fn write_case(xml: &mut Writer<Vec<u8>>, case: &Case) -> std::io::Result<()> {
    let class = case.extension.as_deref().unwrap_or(SUITE);
    let element = xml
        .create_element("testcase")
        .with_attributes([("classname", class), ("name", &case.title())]);
    if case.result == Proof::Proven {
        return element.write_empty().map(drop);
    }
    // XML cannot hold most control characters, even escaped.
    let reason = redact(case.reason.as_deref().unwrap_or(NOT_REACHED))
        .replace(|c: char| c.is_control() && c != '\n', " ");
    let message = reason.lines().next().unwrap_or_default();
    element.write_inner_content(|xml| {
        xml.create_element("failure")
            .with_attributes([("type", case.result_name()), ("message", message)])
            .write_text_content(BytesText::new(&reason))
            .map(drop)
    })?;
    Ok(())
}
