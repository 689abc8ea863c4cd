package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// footprint measures memory, start-up time and disk.
func (b *bench) footprint(ctx context.Context) (failures error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	large := func(upstream string) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) { return b.largeResult(ctx, upstream) }
	}
	disk := func(tool string, size, calls int) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) { return b.disk(ctx, tool, size, calls) }
	}
	b.table("Memory, start and disk", "what", "figure")
	for _, row := range []struct {
		name    string
		measure func(context.Context) (string, error)
	}{
		{"start to first call", b.firstCall},
		{"memory when idle", b.idle},
		{"1,000 active clients", b.thousand},
		{"peak memory for a 10 MiB result, as JSON", large(b.upstream(""))},
		{"peak memory for a 10 MiB result, as SSE", large(b.upstream("?sse"))},
		{"peak memory for a 10 MiB result, over stdio", large(fmt.Sprintf("command: [%q, %s, stdio]", self, childFlag))},
		{"disk for a read, 200 B each way", disk("read", 200, 2000)},
		{"disk for a write, 200 B each way", disk("write", 200, 2000)},
		{"disk for a read, 64 KiB each way", disk("read", 64<<10, 300)},
		{"disk for a write, 64 KiB each way", disk("write", 64<<10, 300)},
	} {
		if !b.rows.MatchString(row.name) {
			continue
		}
		if figure, err := row.measure(ctx); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", row.name, err))
		} else {
			b.row(row.name, figure)
		}
	}
	return failures
}

// A residence is a process's resident memory, in MiB.
type residence struct {
	now, peak float64
	files     float64 // the part of now that is mapped from files
}

func memory(pid int) (m residence, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for name, value := range map[string]*float64{"VmRSS:": &m.now, "VmHWM:": &m.peak, "RssFile:": &m.files} {
		if _, rest, _ := strings.Cut(string(status), name); err == nil {
			_, err = fmt.Sscan(rest, value)
			*value /= 1024
		}
	}
	return m, err
}

// greet connects and makes one call.
func (s *server) greet(ctx context.Context, texts *pool) error {
	client, err := openSession(ctx, s.agents, true)
	if err != nil {
		return err
	}
	defer client.close()
	return client.echo(ctx, "read", texts)
}

func (b *bench) firstCall(ctx context.Context) (string, error) {
	texts := b.prose(200)
	var took, used [2][]time.Duration
	for range b.rounds {
		s, err := b.install(b.usual())
		for i := 0; i < len(took) && err == nil; i++ {
			start := time.Now()
			if err = s.start(ctx); err == nil {
				err = s.greet(ctx, texts)
				took[i] = append(took[i], time.Since(start))
				cpu, errCPU := cpuTime(s.pid())
				used[i], err = append(used[i], cpu), errors.Join(err, errCPU)
				s.stop()
			}
		}
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%s, with %s of CPU; %s on a new store", showTime(median(took[1])), showTime(median(used[1])), showTime(median(took[0]))), nil
}

func (b *bench) idle(ctx context.Context) (string, error) {
	s, err := b.serve(ctx, b.usual())
	if err != nil {
		return "", err
	}
	defer s.remove()
	if err := s.greet(ctx, b.prose(200)); err != nil {
		return "", err
	}
	time.Sleep(b.duration)
	m, err := memory(s.pid())
	return fmt.Sprintf("%.0f MiB, of which %.0f are pages of the binary", m.now, m.files), err
}

func (b *bench) thousand(ctx context.Context) (string, error) {
	s, err := b.serve(ctx, b.usual())
	if err != nil {
		return "", err
	}
	defer s.remove()
	clients, err := gather(ctx, s.agents, s.pid(), 1000, true)
	if err != nil {
		return "", err
	}
	defer clients.close()
	for _, tool := range []string{"read", "write"} {
		if _, err := clients.load(ctx, 2*b.duration, tool, b.prose(200)); err != nil {
			return "", err
		}
	}
	m, err := memory(s.pid())
	return fmt.Sprintf("peak %.0f MiB; %s reads and writes, no error, all on record", m.peak, showCount(clients.calls())),
		errors.Join(err, s.expectRecords(ctx, clients.calls()))
}

// largeResult gives the peak of the whole process, after one result and after
// several in a row.
func (b *bench) largeResult(ctx context.Context, upstream string) (string, error) {
	const mebibytes, repeats = 10, 5
	s, err := b.serve(ctx, guarded(upstream, usualRules))
	if err != nil {
		return "", err
	}
	defer s.remove()
	client, err := openSession(ctx, s.agents, true)
	if err != nil {
		return "", err
	}
	defer client.close()
	if err := client.echo(ctx, "read", b.prose(200)); err != nil {
		return "", err
	}
	before, err := memory(s.pid())
	var after [repeats]residence
	for i := 0; i < repeats && err == nil; i++ {
		var reply []byte
		size := mebibytes<<20 + i
		if reply, err = client.call(ctx, "page", fmt.Appendf(nil, `{"text":"%d"}`, size)); err == nil {
			after[i], err = memory(s.pid())
			err = errors.Join(err, check(reply, page(size), true))
		}
	}
	return fmt.Sprintf("%.0f MiB, up from %.0f by %.1f times its size; %.0f MiB for %d in a row",
		after[0].peak, before.now, (after[0].peak-before.now)/mebibytes, after[repeats-1].peak, repeats), err
}

func (b *bench) disk(ctx context.Context, tool string, size, calls int) (string, error) {
	s, err := b.install(b.usual())
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(s.home)
	texts := b.prose(size)
	var sizes [2]int64
	for i, n := range []int{1, calls} {
		if err := s.start(ctx); err != nil {
			return "", err
		}
		err := s.together(n, func(a agent, _ int) error {
			_, err := a.call(ctx, "", tool, textArguments(texts, ""), "ok")
			return err
		})
		s.stop() // which empties the write-ahead log into the file
		info, errStat := os.Stat(s.state.Database())
		if err = errors.Join(err, errStat); err != nil {
			return "", err
		}
		sizes[i] = info.Size()
	}
	return fmt.Sprintf("%.1f KiB", float64(sizes[1]-sizes[0])/float64(calls)/1024), nil
}
