package config

import "log/slog"

// Log says how the server logs to standard error.
type Log struct {
	Format string `yaml:"format" enum:"text,json" doc:"Default: text."`
	Level  string `yaml:"level" enum:"info,warn,error" doc:"The least that is logged. Default: info."`
}

// Least returns the level.
func (l Log) Least() slog.Level {
	return map[string]slog.Level{"warn": slog.LevelWarn, "error": slog.LevelError}[l.Level]
}

// Metrics turns on GET /metrics.
type Metrics struct {
	Token string `yaml:"token" value:"secret" required:"true" doc:"The bearer token that a scraper sends. It opens nothing else."`
}

// Traces says where spans go.
type Traces struct {
	URL     string            `yaml:"url" required:"true" doc:"An OTLP/HTTP collector, such as http://127.0.0.1:4318. /v1/traces is added if it has no path."`
	Headers map[string]string `yaml:"headers" value:"passed" doc:"Headers to send to it, such as Authorization."`
	Service string            `yaml:"service" doc:"The spans' service.name. Default: countersign."`
	Percent *int              `yaml:"percent" doc:"The share of calls to trace among those that come with no trace. Default: 100."`
}

func (c *Config) checkObserving() (problems []error) {
	if c.Metrics != nil && len(c.Metrics.Token) < 16 {
		problems = append(problems, c.Errorf("metrics.token", "it needs 16 characters or more; make one with `openssl rand -hex 24`"))
	}
	if t := c.Traces; t != nil && !isHTTP(t.URL) {
		problems = append(problems, c.Errorf("traces.url", "it must start with http:// or https:// and name a host"))
	} else if t != nil && t.Percent != nil && (*t.Percent < 0 || *t.Percent > 100) {
		problems = append(problems, c.Errorf("traces.percent", "write a whole number from 0 to 100"))
	}
	return problems
}
