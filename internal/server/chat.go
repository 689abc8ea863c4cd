package server

import (
	"context"
	"time"

	"github.com/countersign-dev/countersign/internal/chat"
	"github.com/countersign-dev/countersign/internal/config"
)

// setUpChat serves the chat on the console listener. It comes after the features
// that register tools, since it goes on with unfinished chats once configured.
func (s *Server) setUpChat(context.Context) error {
	chats := chat.New(chat.Options{Gate: s.Gate, Store: s.Store, Logger: s.log, Ready: func(ctx context.Context) { s.upstreams.wait(ctx) }})
	s.console.routes = append(s.console.routes, chats.Register)
	s.onConfig = append(s.onConfig, func(cfg *config.Config) (func(context.Context) error, error) {
		apply, err := chats.Configure(cfg.Model)
		if err != nil {
			return nil, cfg.Errorf("model", "%v", err)
		}
		return func(context.Context) error { apply(); return nil }, nil
	})
	s.onDrain = append(s.onDrain, chats.Interrupt)
	s.onClose = append(s.onClose, func() {
		// The gate has drained, so only saving is left.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if err := chats.Close(ctx); err != nil {
			s.log.Warn("a chat was not saved in time; it goes on from its last step", "error", err)
		}
	})
	return nil
}
