//! A client of the container runtime's CRI. No call waits without end.

pub mod messages;
mod report;

use std::path::{Path, PathBuf};
use std::time::Duration;

use messages::{
    ListPodSandboxResponse, PodSandbox, RunPodSandboxRequest, RuntimeConfigResponse, SandboxId,
    StatusRequest,
};
pub use report::{DriverSource, Report};
use tonic::transport::{Channel, Endpoint};

use crate::support::error::{Context, Result, error, optional};

const QUESTION_TIMEOUT: Duration = Duration::from_secs(20);
/// kubelet's own limit. Starting a sandbox may pull the pause image.
const SANDBOX_TIMEOUT: Duration = Duration::from_secs(120);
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
        let version = self.call("Version", (), QUESTION_TIMEOUT)?;
        let status = self.call("Status", StatusRequest { verbose: true }, QUESTION_TIMEOUT)?;
        let config: Option<RuntimeConfigResponse> =
            optional(self.call("RuntimeConfig", (), QUESTION_TIMEOUT))?;
        Ok(Report::new(version, status, config))
    }

    pub fn sandboxes(&self) -> Result<Vec<PodSandbox>> {
        let list: ListPodSandboxResponse = self.call("ListPodSandbox", (), QUESTION_TIMEOUT)?;
        Ok(list.items)
    }

    pub fn run_sandbox(&self, request: RunPodSandboxRequest) -> Result<String> {
        let id: SandboxId = self.call("RunPodSandbox", request, SANDBOX_TIMEOUT)?;
        Ok(id.pod_sandbox_id)
    }

    pub fn remove_sandbox(&self, id: String) -> Result<()> {
        let id = SandboxId { pod_sandbox_id: id };
        self.call::<_, ()>("StopPodSandbox", id.clone(), SANDBOX_TIMEOUT)?;
        self.call("RemovePodSandbox", id, SANDBOX_TIMEOUT)
    }

    /// A method that the runtime lacks is a "not found" error.
    fn call<Q, A>(&self, method: &str, question: Q, timeout: Duration) -> Result<A>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + 'static,
    {
        let path = format!("/runtime.v1.RuntimeService/{method}").parse()?;
        let mut grpc =
            tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(MESSAGE_LIMIT);
        let mut request = tonic::Request::new(question);
        request.set_timeout(timeout);
        let exchange = async {
            grpc.ready().await?;
            let codec = tonic_prost::ProstCodec::default();
            let answer = grpc.unary(request, path, codec).await;
            answer.map(tonic::Response::into_inner).map_err(|status| {
                let error = error!("{}", status.message());
                match status.code() {
                    tonic::Code::Unimplemented => error.not_found(),
                    _ => error,
                }
            })
        };
        (self.executor)
            .block_on(async { tokio::time::timeout(timeout, exchange).await })
            .unwrap_or_else(|_| Err(error!("no answer in {} seconds", timeout.as_secs())))
            .context(|| format!("CRI's {method} failed at {}", self.socket.display()))
    }
}
