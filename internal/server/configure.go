package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/state"
)

// live is a config, and what follows from it.
type live struct {
	cfg     *config.Config
	policy  countersign.Policy
	callers map[auth.Hash]countersign.Caller
}

func (s *Server) prepare(cfg *config.Config) (*live, error) {
	next := &live{cfg: cfg, policy: cfg.Policy(), callers: map[auth.Hash]countersign.Caller{}}
	for _, caller := range cfg.Callers {
		hash, err := caller.Hash()
		if err != nil {
			return nil, err
		}
		next.callers[hash] = caller.Caller()
	}
	if len(cfg.Callers) == 0 {
		if err := next.addLocalCallers(); err != nil {
			return nil, fmt.Errorf("make the local credentials: %w", err)
		}
	} else if err := next.addHookCaller(); err != nil {
		return nil, fmt.Errorf("make the hooks' credential: %w", err)
	}
	// A credential that has left the config may still work, and still be in a result.
	if old := s.live.Load(); old != nil {
		known := slices.Collect(maps.Values(next.policy.Secrets))
		for name, value := range old.policy.Secrets {
			for ; !slices.Contains(known, value); name += ".old" {
				if _, taken := next.policy.Secrets[name]; !taken {
					next.policy.Secrets[name], known = value, append(known, value)
				}
			}
		}
	}
	return next, nil
}

// addLocalCallers gives one person's machine its callers. The token that is
// pasted into an MCP client can neither open a run nor issue a grant.
func (l *live) addLocalCallers() error {
	for credential, caller := range map[state.Credential]countersign.Caller{
		state.Agent:    {Name: "agent", Roles: []countersign.Role{countersign.Agent}},
		state.Harness:  {Name: "agent", Roles: []countersign.Role{countersign.Agent, countersign.Harness}},
		state.Approver: {Name: "approver", Roles: []countersign.Role{countersign.Approver, countersign.Admin}},
	} {
		token, err := l.cfg.StateDir().EnsureToken(credential)
		if err != nil {
			return err
		}
		caller.Tenant = config.DefaultTenant
		l.callers[auth.Sum(token)], l.policy.Secrets[string(credential)+".token"] = caller, token
	}
	return nil
}

func (s *Server) adopt(next *live) {
	s.Tokens.Replace(next.callers)
	s.live.Store(next)
}

// configure puts a config in force. If any part of it is refused, none is.
func (s *Server) configure(ctx context.Context, cfg *config.Config) error {
	var steps []func(context.Context) error
	for _, check := range s.onConfig {
		step, err := check(cfg)
		if err != nil {
			return err
		}
		steps = append(steps, step)
	}
	if cfg != s.Config() { // the first went in with the gate
		next, err := s.prepare(cfg)
		if err != nil {
			return err
		}
		if err := s.Gate.SetPolicy(next.policy); err != nil {
			return cfg.Locate(err)
		}
		s.adopt(next)
	}
	if cfg.Mode == "observe" {
		s.log.Warn(ObserveWarning)
	}
	if m := cfg.Model; cfg.Budgets.Spend != nil && m.Name != "" && m.InputPrice+m.OutputPrice == 0 {
		s.log.Warn("budgets.spend does not count the model, which has no prices; set model.input_price and model.output_price")
	}
	for _, caller := range cfg.Callers {
		if caller.Guessable() {
			s.log.Warn("this caller's token is short enough to guess; make one with `openssl rand -hex 24`", "caller", caller.Name)
		}
	}
	var errs []error
	for _, step := range steps {
		errs = append(errs, step(ctx))
	}
	return errors.Join(errs...)
}

// ObserveWarning is said wherever a person might think that calls are guarded.
const ObserveWarning = "OBSERVE MODE: rules, taint and budgets stop nothing, and nobody is asked. Remove `mode: observe` to enforce them."

func (s *Server) findAgent(tenant, name string) (countersign.Caller, bool) {
	for _, caller := range s.live.Load().callers {
		if caller.Tenant == tenant && caller.Name == name && caller.Has(countersign.Agent) {
			return caller, true
		}
	}
	return countersign.Caller{}, false
}
