package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"syscall"
	"time"

	"github.com/countersign-dev/countersign/internal/config"
)

// pollEvery is how often the config's files are looked at. Polling sees a
// replaced file, a switched link and a network mount alike.
const pollEvery = 200 * time.Millisecond

const retryAfter = 2 * time.Second

// watch returns when the server should end.
func (s *Server) watch(ctx context.Context) error {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	defer signal.Stop(hangUp)
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	// A change counts once it has stood for a whole tick, so that a file which is
	// being written is not read in part.
	files := s.Config().Files
	loaded, seen := s.Config().Stamp, ""
	// A refused config may be waiting for a secret's file, or for the store.
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-s.failed:
			return fmt.Errorf("a listener failed: %w", err)
		case <-hangUp:
			loaded = ""
		case <-retry:
			loaded = ""
		case <-ticker.C:
			if s.opts.Config.StateDir().ShutdownAsked() {
				return nil
			}
		}
		if now := config.Stamp(files()...); now != seen {
			seen = now
		} else if now != loaded && s.opts.Config.File != "" {
			if loaded, retry = now, time.After(retryAfter); s.Reload(ctx) == nil {
				files, loaded, retry = s.Config().Files, s.Config().Stamp, nil
			}
		}
	}
}

// Reload reads the config file again. After an error the last good config stays
// in force, and approvers are shown why.
func (s *Server) Reload(ctx context.Context) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	cfg, err := config.Load(s.opts.Config.File)
	if err == nil {
		err = s.reloadable(cfg)
	}
	if err == nil {
		err = s.configure(ctx, cfg)
	}
	if err != nil {
		problem := s.Gate.Scrub(err.Error())
		if before := s.configError.Swap(&problem); before == nil || *before != problem {
			s.log.Error("the config was not reloaded; the last good one stays in force", "error", problem)
		}
		return errors.New(problem)
	}
	s.configError.Store(nil)
	s.log.Info("the config was reloaded", "file", cfg.File)
	return nil
}

func (s *Server) reloadable(cfg *config.Config) error {
	first := s.opts.Config
	if cfg.Empty() && !s.Config().Empty() {
		return cfg.Errorf("", "the file has no settings, as if a save had failed; restart the server if you mean to use the defaults")
	}
	var fixed []string
	for _, setting := range []struct {
		name     string
		was, now any
	}{{"state", first.State, cfg.State}, {"database", first.Database + first.DatabaseKey, cfg.Database + cfg.DatabaseKey}, {"listen", first.Listen, cfg.Listen},
		{"log", first.Log, cfg.Log}, {"traces", first.Traces, cfg.Traces}} {
		if !reflect.DeepEqual(setting.was, setting.now) {
			fixed = append(fixed, setting.name)
		}
	}
	if fixed != nil {
		return cfg.Errorf(fixed[0], "a running server cannot change %s; restart it, or undo that change", strings.Join(fixed, " or "))
	}
	return nil
}
