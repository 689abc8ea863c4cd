package config

// A Server is an MCP server behind the gate.
type Server struct {
	URL      string            `yaml:"url" doc:"The server's Streamable HTTP endpoint. Give this or command."`
	Headers  map[string]string `yaml:"headers" value:"passed" doc:"HTTP headers for url, such as Authorization."`
	Command  []string          `yaml:"command" doc:"The program and arguments of a stdio server."`
	Env      map[string]string `yaml:"env" value:"passed" doc:"Variables added to the minimal environment of command."`
	Dir      Path              `yaml:"dir" doc:"The working folder of command. Default: the config's folder."`
	Protocol string            `yaml:"protocol" doc:"The MCP revision to speak. Default: the newest that the server does."`

	Prefix           string          `yaml:"prefix" doc:"Put before the name of each of the server's tools."`
	TrustAnnotations bool            `yaml:"trust_annotations" doc:"Take the risk of a tool that has none here from the server's own hints."`
	Tools            map[string]Tool `yaml:"tools" doc:"Settings by the server's own tool name. In a key, * stands for any text."`
}

// A Tool is what the operator says of a tool.
type Tool struct {
	Risk         string   `yaml:"risk" enum:"read,reversible,irreversible,external" doc:"How much harm a mistaken call can do. Default: external."`
	Output       string   `yaml:"output" enum:"trusted,untrusted" doc:"Whether a stranger's text can be in the result. Default: untrusted."`
	Destinations []string `yaml:"destinations" doc:"The arguments that say where data or money goes, as dotted paths."`
}
