package config

// Hooks says how the tools that coding agents run themselves are guarded.
type Hooks struct {
	Ask           string          `yaml:"ask" enum:"host,console" doc:"Where a person is asked. host uses the agent's own prompt where that is reliable. Default: host."`
	Sandbox       bool            `yaml:"sandbox" doc:"Run the agent's shell commands in the sandbox, with its project writable."`
	SandboxExcept []string        `yaml:"sandbox_except" value:"literal" doc:"Patterns such as 'git *'. A script that they cover entirely runs outside the sandbox."`
	Tools         map[string]Tool `yaml:"tools" doc:"Risk, output and destinations for the host's own tools, by the host's name for them. In a key, * stands for any text."`
}
