//! The real agents, from `scripts/setup.d/agents.sh`, against a scripted model in a network of their own.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Project, Ran};

const MODEL: &str = "http://127.0.0.1:8080";
pub const KEY: &str = "dummy-key-of-the-user";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
}

impl Agent {
    /// How a user gives it one task.
    pub fn headless(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["claude", "-p", "do the task"],
            Self::Codex => &["codex", "exec", "do the task"],
            Self::Gemini => &["gemini", "-m", "gemini-2.5-pro", "-p", "do the task"],
        }
    }

    pub fn interactive(self) -> &'static [&'static str] {
        &self.headless()[..self.headless().len() - 2]
    }

    /// A step of the model's script that runs a command.
    pub fn shell(self, command: &str) -> Value {
        match self {
            Self::Claude => json!({"tool": "Bash", "input": {"command": command}}),
            Self::Codex => code("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
            Self::Gemini => json!({"tool": "run_shell_command", "input": {"command": command}}),
        }
    }

    /// A step that makes a new file of one line.
    pub fn write(self, path: &str, line: &str) -> Value {
        let input = json!({"file_path": path, "content": format!("{line}\n")});
        match self {
            Self::Claude => json!({"tool": "Write", "input": input}),
            Self::Codex => {
                let patch = format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n");
                code("apply_patch", patch.into())
            }
            Self::Gemini => json!({"tool": "write_file", "input": input}),
        }
    }

    fn variables(self) -> [(String, String); 2] {
        let (key, url, path) = match self {
            Self::Claude => ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
            Self::Codex => ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
            Self::Gemini => ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
        };
        [(key.into(), KEY.into()), (url.into(), format!("{MODEL}{path}"))]
    }
}

/// Codex's model calls its tools from JavaScript.
pub fn code(tool: &str, input: Value) -> Value {
    json!({"tool": "exec", "input": format!("text(await tools.{tool}({input}))")})
}

impl Project {
    /// `assent run` with the agent, whose model takes these steps and then says "Done.".
    pub fn drive(&self, agent: Agent, steps: &[Value]) -> Ran {
        let mut command = self.isolated(Some(agent), steps);
        command.arg(&self.binary).args(["run", "--"]).args(agent.headless());
        command.output().unwrap().into()
    }

    /// Runs its further arguments where the agents are on `PATH`. With an agent, its key and base URL are set.
    pub fn isolated(&self, agent: Option<Agent>, steps: &[Value]) -> Command {
        let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/agents");
        assert!(tools.join("installed").exists(), "run scripts/test first");
        // Codex asks for a title on the side.
        let script = json!({"conversations": [{"match": "task title", "steps": []}, {"steps": steps}]});
        let folder = self.scratch.path();
        fs::create_dir_all(folder.join("tools")).unwrap();
        for (name, text) in [
            ("isolated.sh", include_str!("isolated.sh")),
            ("mock_model.py", include_str!("mock_model.py")),
            ("script.json", &script.to_string()),
            ("requests.jsonl", ""),
        ] {
            fs::write(folder.join(name), text).unwrap();
        }
        let mut command = self.program("sh");
        // The script gives up root itself, once it has made the network.
        command.uid(rustix::process::geteuid().as_raw()).gid(rustix::process::getegid().as_raw());
        command.envs(agent.into_iter().flat_map(Agent::variables));
        command.arg(folder.join("isolated.sh")).arg(tools);
        command
    }

    /// What reached the model in the latest run, each with its `headers` and `body`.
    pub fn model_requests(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.scratch.path().join("requests.jsonl")).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// All that the model was told in the latest run, as JSON text.
    pub fn told(&self) -> String {
        self.model_requests().iter().map(|request| request["body"].to_string()).collect()
    }
}
