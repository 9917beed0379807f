//! A loopback stand-in for Jev.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use super::home::Home;

pub const KEY: &str = "dummy-key-0123";

pub struct Mock {
    server: Arc<Server>,
    pub requests: Arc<Mutex<Vec<Value>>>,
    pub most_at_once: Arc<AtomicUsize>,
}

impl Mock {
    /// `respond` gets each request with its number, and gives a status and a body.
    pub fn start(respond: impl Fn(usize, &Value) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let mock = Self {
            server: Arc::new(Server::http("127.0.0.1:0").unwrap()),
            requests: Arc::default(),
            most_at_once: Arc::default(),
        };
        let shared =
            Arc::new((mock.requests.clone(), mock.most_at_once.clone(), AtomicUsize::new(0), respond));
        let server = mock.server.clone();
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let shared = shared.clone();
                std::thread::spawn(move || {
                    let (requests, most, running, respond) = &*shared;
                    most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
                    let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
                    let has_key =
                        request.headers().iter().any(|header| header.value == format!("Bearer {KEY}"));
                    assert!(has_key && request.url() == "/v1/systemone");
                    let number = requests
                        .lock()
                        .map(|mut requests| (requests.push(body.clone()), requests.len() - 1))
                        .unwrap()
                        .1;
                    let (status, answer) = respond(number, &body);
                    running.fetch_sub(1, SeqCst);
                    let delay = Header::from_bytes("retry-after-ms", "5").unwrap();
                    _ = request.respond(
                        Response::from_string(answer.to_string()).with_status_code(status).with_header(delay),
                    );
                });
            }
        });
        mock
    }

    pub fn home(&self) -> Home {
        self.serving(Home::new())
    }

    pub fn serving(&self, home: Home) -> Home {
        home.with_env("TYPESAFE_BASE_URL", format!("http://{}/", self.server.server_addr()))
            .with_env("TYPESAFE_API_KEY", KEY)
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

pub fn answers(request: &Value, probability: impl Fn(&str) -> Value) -> (u16, Value) {
    let answers = request["questions"]
        .as_object()
        .unwrap()
        .keys()
        .map(|id| (id.clone(), json!({ "type": "noul", "noul": probability(id) })));
    (200, json!({ "model": "mock", "answers": answers.collect::<Value>() }))
}
