//! Answers of web servers that curl accepts, written out byte for byte.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use testkit::*;

/// Answers `/file` with `answer`, and any other path with the text `content`.
fn serve(answer: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/file", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let answer = if request[0].starts_with("GET /file ") {
                answer
            } else {
                "HTTP/1.0 200 OK\r\n\r\ncontent"
            };
            stream.write_all(answer.as_bytes()).unwrap();
        }
    });
    url
}

#[test]
fn every_usual_form_of_an_answer_gives_the_file() {
    let mut refused = Vec::new();
    for answer in [
        "HTTP/1.0 200 OK\n\ncontent",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3;a=b\r\ncon\r\n4\r\ntent\r\n0\r\nA: b\r\n\r\n",
        "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n\r\ncontent",
        "HTTP/1.1 203 Non-Authoritative Information\r\n\r\ncontent",
        "HTTP/1.1 200 OK\r\nFolded: one\r\n two\r\nSpaced : value\r\nNo token: value\r\n\r\ncontent",
        "HTTP/1.1 200 OK\r\nContent-Disposition: attachment; filename=\"é\"\r\n\r\ncontent",
        "HTTP/1.0 308 Permanent Redirect\r\nLocation: moved\r\n\r\n",
        "HTTP/1.0 302 Found\r\nLocation: /my files/é?a=[1]\r\n\r\n",
    ] {
        let project = Project::new();
        let (url, digest) = (serve(answer), sha256("content"));
        project.recipe(&format!(
            "sources: {{a: {{url: '{url}', sha256: '{digest}', files: [{{to: /usr/share/}}]}}}}"
        ));
        let run = project.build(&[]);
        if run.code != Some(0) {
            refused.push((answer, run.stderr));
        }
    }
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn checksums_from_powershell_or_in_a_content_encoding_verify_the_file() {
    let archive = gzip(&tar(&[Item::file("usr/share/a", "a")]));
    let digest = sha256(&archive);
    let table = format!(
        "\u{feff}\r\nAlgorithm       Hash       Path\r\n---------       ----       ----\r\n\
         SHA256          {}       D:\\a\\dist\\a.tgz\r\n\r\n",
        digest.to_uppercase()
    );
    let utf16: Vec<u8> = table.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let encoded = |bytes: &[u8]| Reply::ok(bytes).header("Content-Encoding", "gzip");
    for sums in [
        Reply::ok(utf16),
        Reply::ok(format!("a.tgz  {digest}\n")),
        encoded(&gzip(format!("{digest}  a.tgz\n").as_bytes())),
    ] {
        // A digest is that of the archive as it is stored, whatever encoding its server claims.
        let archive = encoded(&archive);
        let server = Server::new(move |request| match request.path.as_str() {
            "/sums" => sums.clone(),
            _ => archive.clone(),
        });
        let (project, url) = (Project::new(), &server.url);
        project.recipe(&format!(
            "sources: {{a: {{url: '{url}/a.tgz', checksums: '{url}/sums'}}}}"
        ));
        project.build(&[]).succeeds();
        assert_eq!(project.image().text("/usr/share/a"), "a");
    }
}
