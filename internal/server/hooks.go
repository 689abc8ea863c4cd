package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/hook/service"
	"github.com/countersign-dev/countersign/internal/state"
)

// setUpHooks serves `countersign hook`. The route is outside the JSON API, whose description a hook need not wait for.
func (s *Server) setUpHooks(context.Context) error {
	s.hooks = service.New(s.Gate, s.Config)
	s.agents.mux.Handle("POST "+hook.Route, auth.Require(s.agents.load.Limit(http.HandlerFunc(s.serveHook)), s.agents.sources, countersign.Agent))
	return nil
}

func (s *Server) serveHook(w http.ResponseWriter, r *http.Request) {
	var e hook.Event
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 2*hook.MaxEvent)).Decode(&e); err != nil {
		(&auth.Refusal{Status: http.StatusBadRequest, Message: "the body is not a hook's event: " + err.Error()}).ServeHTTP(w, r)
		return
	}
	answer, err := s.hooks.Handle(r.Context(), auth.From(r.Context()), e)
	if err != nil {
		answer = e.Refusal(errors.New(s.Gate.Scrub(err.Error())))
	}
	answer.Judged = true
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

// addHookCaller lets whoever can read the state folder act as the config's first harness that is also an agent.
// A host starts its hooks with no token, and one in their environment would be in the model's shell too.
func (l *live) addHookCaller() error {
	for _, listed := range l.cfg.Callers {
		if caller := listed.Caller(); caller.Has(countersign.Agent) && caller.Has(countersign.Harness) && caller.User != config.AnyUser {
			token, err := l.cfg.StateDir().EnsureToken(state.Hook)
			l.callers[auth.Sum(token)], l.policy.Secrets["hook.token"] = caller, token
			return err
		}
	}
	return nil
}
