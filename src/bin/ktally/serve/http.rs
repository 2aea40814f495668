//! The HTTP server. Whatever clients do, they cost a bounded amount of memory and one thread.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::{
    ACCEPT, ACCEPT_ENCODING, ALLOW, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName,
    HeaderValue, VARY,
};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::net::sockopt::set_socket_send_buffer_size;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::exposition::{self, Format, Scrape};
use super::gzip;
use super::sampler::Request;

/// One more closes the oldest, so that idle connections cannot lock a scraper out.
const MAX_CONNECTIONS: usize = 128;
/// For a request's head, and for what is buffered of a response.
const MAX_BUFFER_BYTES: usize = 16 * 1024;
/// Left alone, the kernel would queue megabytes for each client that does not read.
const SEND_QUEUE_BYTES: usize = 128 * 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const SAMPLER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Server {
    runtime: Runtime,
    listener: TcpListener,
    sampler: Sender<Request>,
}

impl Server {
    pub fn new(listener: std::net::TcpListener, sampler: Sender<Request>) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        set_socket_send_buffer_size(&listener, SEND_QUEUE_BYTES)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        Ok(Self {
            runtime,
            listener,
            sampler,
        })
    }

    /// Never returns.
    pub fn run(self) {
        self.runtime.block_on(accept(self.listener, self.sampler));
    }
}

async fn accept(listener: TcpListener, sampler: Sender<Request>) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let accepted = listener.accept().await;
        connections.retain(|connection| !connection.is_finished());
        if (accepted.is_err() || connections.len() >= MAX_CONNECTIONS)
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
            // Its descriptor is free once it has ended.
            drop(oldest.await);
        }
        match accepted {
            Ok((stream, _)) => {
                connections.push_back(tokio::spawn(converse(stream, sampler.clone())))
            }
            // Out of descriptors or memory, which passes.
            Err(_) => sleep(Duration::from_millis(10)).await,
        }
    }
}

/// Answers one request. A failure concerns that client alone.
async fn converse(stream: TcpStream, sampler: Sender<Request>) {
    drop(stream.set_nodelay(true));
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(respond(request, &sampler).await) });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_BUFFER_BYTES)
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service);
    drop(timeout(CONNECTION_TIMEOUT, connection).await);
}

async fn respond(request: hyper::Request<Incoming>, sampler: &Sender<Request>) -> Response<Chunks> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "use GET\n");
        response
            .headers_mut()
            .insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    let answer = match request.uri().path() {
        "/metrics" => ask(sampler, Request::Scrape)
            .await
            .map(|scrape| metrics(scrape, request.headers())),
        "/ready" => ask(sampler, Request::Ping)
            .await
            .map(|()| plain(StatusCode::OK, "ready\n")),
        _ => Some(plain(
            StatusCode::NOT_FOUND,
            "ktally serves /metrics and /ready\n",
        )),
    };
    answer.unwrap_or_else(|| plain(StatusCode::SERVICE_UNAVAILABLE, "counting is stuck\n"))
}

async fn ask<T>(
    sampler: &Sender<Request>,
    request: fn(oneshot::Sender<T>) -> Request,
) -> Option<T> {
    let (reply, answer) = oneshot::channel();
    sampler.send(request(reply)).ok()?;
    timeout(SAMPLER_TIMEOUT, answer).await.ok()?.ok()
}

fn metrics(scrape: Arc<Scrape>, request: &HeaderMap) -> Response<Chunks> {
    let format = preferred_format(request);
    let text = exposition::chunks(scrape, format);
    let mut response = if quality(request, ACCEPT_ENCODING, "gzip") > 0.0 {
        let mut response = response(format.content_type(), gzip::compress(text));
        (response.headers_mut()).insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        response
    } else {
        response(format.content_type(), text)
    };
    (response.headers_mut()).insert(VARY, HeaderValue::from_static("Accept, Accept-Encoding"));
    response
}

/// How a header such as `Accept` rates a choice; 0 if it does not name it.
fn quality(headers: &HeaderMap, header: HeaderName, wanted: &str) -> f32 {
    let values = headers.get_all(header).into_iter();
    let choices = (values.filter_map(|value| value.to_str().ok())).flat_map(|list| list.split(','));
    let qualities = choices.filter_map(|choice| {
        let mut parts = choice.split(';').map(str::trim);
        (parts.next()).filter(|name| name.eq_ignore_ascii_case(wanted))?;
        let given = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok());
        Some(given.unwrap_or(1.0))
    });
    qualities.fold(0.0, f32::max)
}

/// OpenMetrics if the client names it and rates plain text no higher.
fn preferred_format(headers: &HeaderMap) -> Format {
    let quality_of = |wanted| quality(headers, ACCEPT, wanted);
    let open_metrics = quality_of("application/openmetrics-text");
    if open_metrics > 0.0 && open_metrics >= quality_of("text/plain") {
        Format::OpenMetrics
    } else {
        Format::Prometheus
    }
}

fn plain(status: StatusCode, text: &'static str) -> Response<Chunks> {
    let mut response = response("text/plain; charset=utf-8", [Ok(text.into())].into_iter());
    *response.status_mut() = status;
    response
}

fn response(
    content_type: &'static str,
    chunks: impl Iterator<Item = io::Result<Bytes>> + Send + 'static,
) -> Response<Chunks> {
    let mut response = Response::new(Chunks(Box::new(chunks)));
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A body that is made only as fast as the client takes it.
struct Chunks(Box<dyn Iterator<Item = io::Result<Bytes>> + Send>);

impl Body for Chunks {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(self.0.next().map(|chunk| chunk.map(Frame::data)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_follows_the_accept_header() {
        let prometheus = "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2";
        for (accept, format) in [
            (prometheus, Format::OpenMetrics),
            ("Application/OpenMetrics-Text", Format::OpenMetrics),
            (
                "application/openmetrics-text; q=0.1, text/plain",
                Format::Prometheus,
            ),
            ("application/openmetrics-text;q=0", Format::Prometheus),
            ("*/*", Format::Prometheus),
            ("", Format::Prometheus),
        ] {
            let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(accept))]);
            assert_eq!(preferred_format(&headers), format, "{accept}");
        }
    }
}
