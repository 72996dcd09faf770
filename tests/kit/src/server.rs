//! A far server on loopback, which can also misbehave.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query. A request to a proxy has the whole address here.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    /// How many requests for this path came before.
    pub repeat: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Send only this much of the promised body.
    pub cut_at: Option<usize>,
    /// Afterwards, stay silent until the client hangs up.
    pub stall: bool,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self {
            body: body.as_ref().to_vec(),
            ..Self::status(200)
        }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }
}

/// Serves until the test's process ends.
pub struct Server {
    /// `http://127.0.0.1:PORT`
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn new(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let (log, answer) = (requests.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (log, answer) = (log.clone(), answer.clone());
                std::thread::spawn(move || serve(&stream, &log, &*answer));
            }
        });
        Self { url, requests }
    }

    /// Serves the files below a directory.
    pub fn directory(root: PathBuf) -> Self {
        Self::new(move |request| {
            let name = request
                .path
                .split('?')
                .next()
                .unwrap()
                .trim_start_matches('/');
            std::fs::read(root.join(name)).map_or(Reply::status(404), Reply::ok)
        })
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The paths asked for since the last call.
    pub fn take_paths(&self) -> Vec<String> {
        self.requests
            .lock()
            .unwrap()
            .drain(..)
            .map(|request| request.path)
            .collect()
    }
}

fn serve(
    mut stream: &TcpStream,
    log: &Mutex<Vec<Request>>,
    answer: &dyn Fn(&Request) -> Reply,
) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let mut words = first.split(' ').map(str::to_owned);
    let (method, path) = (words.next()?, words.next()?);
    let headers: BTreeMap<_, _> = lines
        .filter_map(|line| {
            line.split_once(':')
                .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        })
        .collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(Some(0), |size| size.parse().ok())?
    ];
    reader.read_exact(&mut body).ok()?;
    let request = {
        let mut log = log.lock().unwrap();
        let repeat = log.iter().filter(|earlier| earlier.path == path).count();
        log.push(Request {
            method,
            path,
            headers,
            body,
            repeat,
        });
        log.last()?.clone()
    };
    let reply = answer(&request);
    let mut head = format!(
        "HTTP/1.1 {} -\r\nConnection: close\r\nContent-Length: {}\r\n",
        reply.status,
        reply.body.len()
    );
    head.extend(
        reply
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n")),
    );
    stream.write_all(format!("{head}\r\n").as_bytes()).ok()?;
    if request.method != "HEAD" {
        stream
            .write_all(&reply.body[..reply.cut_at.unwrap_or(reply.body.len())])
            .ok()?;
    }
    if reply.stall {
        std::io::copy(&mut reader, &mut std::io::sink()).ok()?;
    }
    Some(())
}
