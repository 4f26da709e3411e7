//! The pages for Prometheus and for health checks.

use std::sync::Arc;

use hoodoo::maintain::Monitor;
use hoodoo::{Error, Result};
use tiny_http::{Header, Method, Request, Response};

const TEXT: &str = "text/plain; charset=utf-8";

/// Serves until it is dropped.
pub struct Server(Arc<tiny_http::Server>);

impl Server {
    /// A port alone is one of the loopback interface.
    pub fn start(address: &str, monitor: Monitor) -> Result<Self> {
        let port = address.trim_start_matches(':').parse::<u16>();
        let address = port.map_or_else(|_| address.to_owned(), |port| format!("127.0.0.1:{port}"));
        let server = Arc::new(tiny_http::Server::http(&address).map_err(|cause| {
            Error::usage(format!(
                "cannot listen on {address}: {cause}. Choose another address with --listen, or --listen off"
            ))
        })?);
        tracing::info!("serving /metrics and /health on http://{}", server.server_addr());
        let listener = Arc::clone(&server);
        std::thread::spawn(move || {
            listener.incoming_requests().for_each(|request| answer(request, &monitor))
        });
        Ok(Self(server))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.unblock();
    }
}

fn answer(request: Request, monitor: &Monitor) {
    let report = monitor.report();
    let failing = report.tables.iter().filter(|table| table.is_failing()).count();
    let (status, kind, body) = match request.url().split('?').next().unwrap_or_default() {
        _ if !matches!(request.method(), Method::Get | Method::Head) => (405, TEXT, "only GET\n".to_owned()),
        "/metrics" => (200, "text/plain; version=0.0.4; charset=utf-8", report.metrics()),
        "/health" if failing > 0 => {
            (503, TEXT, format!("{failing} of {} tables are failing\n", report.tables.len()))
        }
        "/health" | "/live" => (200, TEXT, "ok\n".to_owned()),
        _ => (404, TEXT, "there are /metrics, /health and /live\n".to_owned()),
    };
    let mut response = Response::from_data(body).with_status_code(status);
    Header::from_bytes("Content-Type", kind).into_iter().for_each(|header| response.add_header(header));
    // A client that has gone is no fault of ours.
    let _ = request.respond(response);
}
