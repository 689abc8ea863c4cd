package chat

import (
	"cmp"
	"time"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/loop"
	"github.com/countersign-dev/countersign/loop/anthropic"
	"github.com/countersign-dev/countersign/loop/openai"
)

// settings are what follows from the config's model.
type settings struct {
	agent loop.Agent
	model string
	idle  time.Duration
}

// Configure checks the model's settings, and returns the step that puts them in
// force. A chat that is being driven keeps the old ones until it stops.
func (s *Service) Configure(m config.Model) (apply func(), err error) {
	agent, err := agentOf(m)
	agent.Gate = s.gate
	return func() {
		s.settings.Store(&settings{agent, m.Name, cmp.Or(m.Idle, 30*time.Minute)})
		if m.Name != "" {
			s.watching.Do(func() { s.spawn(s.watch) })
		}
	}, err
}

// agentOf returns the agent that the settings describe, which has no gate or
// caller yet. Without a model's name it has no model.
func agentOf(m config.Model) (agent loop.Agent, err error) {
	agent = loop.Agent{
		System: m.System, CarryOn: m.Waiting == "carry_on", MaxTurns: m.MaxTurns, MaxTokens: int64(m.MaxTokens),
		InputPrice: m.InputPrice, OutputPrice: m.OutputPrice,
	}
	switch {
	case m.Name == "":
	case m.Provider == "openai":
		agent.Model, err = openai.New(openai.Options{Name: m.Name, Key: m.Key, URL: m.URL})
	default:
		agent.Model, err = anthropic.New(anthropic.Options{Name: m.Name, Key: m.Key, URL: m.URL})
	}
	return agent, err
}
