package config

import (
	"time"

	"github.com/countersign-dev/countersign/internal/policy"
)

// Model names the model behind the chat, and says how chats behave.
type Model struct {
	Provider    string        `yaml:"provider" enum:"anthropic,openai" doc:"anthropic, or openai for any OpenAI-compatible endpoint. Default: anthropic."`
	Name        string        `yaml:"name" doc:"The model's name at its provider."`
	URL         string        `yaml:"url" doc:"The endpoint's base URL. Default: the provider's own."`
	Key         string        `yaml:"key" value:"secret" doc:"The API key, best as ${NAME} or ${file:PATH}."`
	System      string        `yaml:"system" value:"literal" doc:"The start of the system prompt."`
	Waiting     string        `yaml:"waiting" enum:"pause,carry_on" doc:"What a chat does while a call waits for a person. Default: pause."`
	MaxTurns    int           `yaml:"max_turns" doc:"The model's turns for each message of the user. Default: 20."`
	MaxTokens   int           `yaml:"max_tokens" doc:"The tokens of one reply. Default: 8192."`
	InputPrice  policy.Amount `yaml:"input_price" doc:"The price of a million input tokens, for budgets.spend."`
	OutputPrice policy.Amount `yaml:"output_price" doc:"The price of a million output tokens, for budgets.spend."`
	Idle        time.Duration `yaml:"idle" doc:"How long a chat is kept when nothing happens or waits. Default: 30m."`
}

func (c *Config) checkModel() (problems []error) {
	switch m := c.Model; {
	case m == Model{}:
	case m.Name == "":
		problems = append(problems, c.Errorf("model", "give the model's name, such as name: claude-sonnet-5-6"))
	case m.URL != "" && !isHTTP(m.URL):
		problems = append(problems, c.Errorf("model.url", "it must start with http:// or https:// and name a host"))
	}
	return problems
}
