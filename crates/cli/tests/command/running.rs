//! `hoodoo ingest` and `hoodoo maintain`, which run until they are told to stop.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::write::{hoodoo, text};

/// A command that is killed if its test fails, or takes minutes.
struct Running {
    child: Child,
    log: BufReader<ChildStderr>,
    _ends_the_watch: std::sync::mpsc::Sender<()>,
}

impl Running {
    fn start(folder: &TempDir, line: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hoodoo"));
        command.current_dir(folder.path()).args(line.split(' '));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let ((sender, receiver), pid) = (std::sync::mpsc::channel(), Pid::from_child(&child));
        std::thread::spawn(move || {
            if receiver.recv_timeout(Duration::from_secs(120))
                == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            {
                kill_process(pid, Signal::KILL).unwrap();
            }
        });
        Self { log: BufReader::new(child.stderr.take().unwrap()), child, _ends_the_watch: sender }
    }

    /// What follows `words` in the next line of the log that has them.
    fn await_log(&mut self, words: &str) -> String {
        self.log
            .by_ref()
            .lines()
            .find_map(|line| Some(line.unwrap().split_once(words)?.1.to_owned()))
            .unwrap()
    }

    /// Its report after a SIGTERM.
    fn stop(mut self) -> Value {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        let report = serde_json::from_reader(self.child.stdout.take().unwrap()).unwrap();
        assert!(self.child.wait().unwrap().success());
        report
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn get(address: &str, path: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn i2_the_tail_of_standard_input_is_committed_before_exit_0() {
    let folder = TempDir::new().unwrap();
    let done = hoodoo(&folder, "ingest t - --key id --interval 1h --batch-records 2", "id\n1\n2\n3");
    let said = String::from_utf8_lossy(&done.stdout);
    assert!(done.status.success() && said.contains("3 rows in 2 commits"), "{done:?}");
    assert_eq!(text(&folder, "read t --format csv"), "id\n1\n2\n3\n");
    for line in ["ingest t missing", "ingest t - --from latest", "ingest t - --interval soon"] {
        assert_eq!(hoodoo(&folder, line, "").status.code(), Some(2), "{line}");
    }
}

#[test]
fn a_signal_makes_the_ingester_commit_what_it_has_read() {
    let folder = TempDir::new().unwrap();
    let mut running = Running::start(&folder, "ingest t - --interval 1h --batch-records 2 --json");
    running.child.stdin.as_mut().unwrap().write_all(b"{\"id\":1}\n{\"id\":2}\n{\"id\":3}\n").unwrap();
    running.await_log("committed");
    let report = running.stop();
    assert_eq!([&report["rows"], &report["commits"]], [&json!(3), &json!(2)]);
}

fn two_small_files() -> TempDir {
    let folder = TempDir::new().unwrap();
    assert!(hoodoo(&folder, "ingest t - --batch-records 1", "id\n2\n1\n").status.success());
    folder
}

#[test]
fn maintain_once_does_what_it_can_and_its_exit_code_tells_the_rest() {
    let folder = two_small_files();
    fs::write(
        folder.path().join("tables.toml"),
        "[[table]]\npath = 'gone'\n[[table]]\npath = 't'\nsort_by = 'id'",
    )
    .unwrap();
    let done = hoodoo(&folder, "maintain tables.toml --once --json", "");
    let report: Value = serde_json::from_slice(&done.stdout).unwrap();
    assert_eq!(
        (done.status.code(), &report["tables"][1]["services"]["cluster"]["runs"]),
        (Some(1), &json!(1))
    );
    assert_eq!(text(&folder, "read t --format csv"), "id\n1\n2\n");
    assert!(text(&folder, "maintain t --once").ends_with("ok\n"));
    for line in
        ["maintain", "maintain t --once --services polish", "maintain t --once -o archive.min_commits=0"]
    {
        assert_eq!(hoodoo(&folder, line, "").status.code(), Some(2), "{line}");
    }
}

#[test]
fn maintain_serves_metrics_and_health_on_loopback_until_it_is_stopped() {
    let folder = two_small_files();
    let mut running = Running::start(&folder, "maintain t later --listen 0 --interval 20ms --json");
    let address = running.await_log("http://");
    assert!(address.starts_with("127.0.0.1:"));
    running.await_log("clustered 2 files into 1");
    let eventually = |path, words: &str| {
        let mut tries = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(20)));
        assert!(tries.any(|_| get(&address, path).contains(words)), "{}", get(&address, path));
    };
    eventually("/metrics", "\nhoodoo_maintain_runs_total{table=\"t\",service=\"cluster\"} 1\n");
    for (path, status) in [("/health", " 503 "), ("/live", " 200 "), ("/other", " 404 ")] {
        assert!(get(&address, path).lines().next().unwrap().contains(status), "{path}");
    }
    assert_eq!(hoodoo(&folder, &format!("maintain t --listen {address}"), "").status.code(), Some(2));

    assert!(hoodoo(&folder, "ingest later -", "id\n1\n").status.success());
    eventually("/health", "ok\n");
    assert_eq!(running.stop()["tables"][1]["troubles"], json!([]));
}
