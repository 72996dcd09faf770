//! A client of the container runtime's CRI. No call waits without end.

mod report;

use std::path::{Path, PathBuf};
use std::time::Duration;

use prost::Message;
pub use report::{DriverSource, Report};
use tonic::Status;
use tonic::transport::{Channel, Endpoint};

use crate::support::error::{Context, Result, error, optional};
use crate::wiring::cri::{RuntimeConfigResponse, StatusRequest, Verbatim};

const QUESTION_TIMEOUT: Duration = Duration::from_secs(20);
/// As kubelet has it; a full node's list of pods outgrows gRPC's default.
const MESSAGE_LIMIT: usize = 16 << 20;

pub struct Cri {
    socket: PathBuf,
    channel: Channel,
    executor: tokio::runtime::Runtime,
}

impl Cri {
    pub fn connect(socket: &Path) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let executor = builder.enable_all().build()?;
        let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display()))?;
        let channel = executor
            .block_on(endpoint.connect_timeout(QUESTION_TIMEOUT).connect())
            .context(|| format!("cannot reach the container runtime at {}", socket.display()))
            .hint("see whether it is running, or name its socket with `--socket`")?;
        Ok(Self {
            socket: socket.to_owned(),
            channel,
            executor,
        })
    }

    /// All that the runtime says of itself.
    pub fn report(&self) -> Result<Report> {
        let version = self.call("Version", ())?;
        let status = self.call("Status", StatusRequest { verbose: true })?;
        let config: Option<RuntimeConfigResponse> = optional(self.call("RuntimeConfig", ()))?;
        Ok(Report::new(version, status, config))
    }

    /// A method that the runtime lacks is a "not found" error.
    fn call<A: Message + Default>(&self, method: &str, question: impl Message) -> Result<A> {
        let answer = match self.exchange(method, question.encode_to_vec(), QUESTION_TIMEOUT) {
            Ok(answer) => A::decode(&*answer).map_err(Into::into),
            Err(status) if status.code() == tonic::Code::Unimplemented => {
                Err(error!("{}", status.message()).not_found())
            }
            Err(status) => Err(error!("{}", status.message())),
        };
        answer.context(|| format!("CRI's {method} failed at {}", self.socket.display()))
    }

    /// Sends an encoded message, and returns the encoded answer.
    pub fn exchange(
        &self,
        method: &str,
        question: Vec<u8>,
        timeout: Duration,
    ) -> Result<Vec<u8>, Status> {
        let path = format!("/runtime.v1.RuntimeService/{method}").parse();
        let path = path.map_err(|_| Status::invalid_argument("that is no method's name"))?;
        let mut grpc =
            tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(MESSAGE_LIMIT);
        let mut request = tonic::Request::new(question);
        request.set_timeout(timeout);
        let exchange = async {
            grpc.ready()
                .await
                .map_err(|cause| Status::unavailable(cause.to_string()))?;
            Ok(grpc.unary(request, path, Verbatim).await?.into_inner())
        };
        let too_late = format!("no answer in {} seconds", timeout.as_secs());
        self.executor
            .block_on(async { tokio::time::timeout(timeout, exchange).await })
            .unwrap_or_else(|_| Err(Status::deadline_exceeded(too_late)))
    }
}
