package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// A crowd is closed-loop clients of one process: each calls again as soon as it
// has its answer.
type crowd struct {
	pid      int
	sessions []*session
}

func gather(ctx context.Context, base string, pid, clients int, guarded bool) (*crowd, error) {
	c := &crowd{pid: pid}
	for range clients {
		s, err := openSession(ctx, base, guarded)
		if err != nil {
			c.close()
			return nil, err
		}
		c.sessions = append(c.sessions, s)
	}
	return c, nil
}

func (c *crowd) close() {
	for _, s := range c.sessions {
		s.close()
	}
}

// calls is how many tool calls the crowd has made.
func (c *crowd) calls() (n int64) {
	for _, s := range c.sessions {
		n += s.calls
	}
	return n
}

// together calls step with each number below n, on several goroutines that each
// have an agent of their own.
func (s *server) together(n int, step func(a agent, i int) error) error {
	failures := make([]error, min(n, 32))
	var workers sync.WaitGroup
	for w := range failures {
		workers.Go(func() {
			a := s.agent()
			defer a.close()
			for i := w; i < n && failures[w] == nil; i += len(failures) {
				failures[w] = step(a, i)
			}
		})
	}
	workers.Wait()
	return cmp.Or(failures...)
}

// A round is what one spell of load gave.
type round struct {
	perSecond float64
	p50, p99  time.Duration
	cpu       time.Duration // of the process, for one call
}

// load keeps every client calling for d, and fails if any answer is wrong.
func (c *crowd) load(ctx context.Context, d time.Duration, tool string, texts *pool) (round, error) {
	before, err := cpuTime(c.pid)
	if err != nil {
		return round{}, err
	}
	took, failures := make([][]time.Duration, len(c.sessions)), make([]error, len(c.sessions))
	var clients sync.WaitGroup
	start := time.Now()
	for i, s := range c.sessions {
		clients.Go(func() {
			for sent := time.Now(); failures[i] == nil && (took[i] == nil || sent.Sub(start) < d); {
				failures[i] = s.echo(ctx, tool, texts)
				now := time.Now()
				took[i], sent = append(took[i], now.Sub(sent)), now
			}
		})
	}
	clients.Wait()
	elapsed := time.Since(start)
	after, err := cpuTime(c.pid)
	all := slices.Concat(took...)
	slices.Sort(all)
	return round{
		perSecond: float64(len(all)) / elapsed.Seconds(),
		p50:       all[len(all)/2], p99: all[len(all)*99/100],
		cpu: (after - before) / time.Duration(len(all)),
	}, errors.Join(cmp.Or(failures...), err)
}
