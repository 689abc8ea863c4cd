package main

import (
	"context"
	"fmt"
	"time"
)

type gatewayRow struct {
	name, tool    string
	size, clients int
}

// gateway compares the gateway with the baseline proxy.
func (b *bench) gateway(ctx context.Context) error {
	proxy, err := startChild(ctx, "proxy", b.echo.url)
	if err != nil {
		return err
	}
	defer proxy.stop()
	b.table("Through the MCP gateway", "calls", "share", "calls/s", "proxy's", "median wait", "proxy's", "CPU a call", "proxy's")
	for _, row := range []gatewayRow{
		{"reads, 200 B, 32 clients", "read", 200, 32},
		{"reads, 64 KiB each way, 32 clients", "read", 64 << 10, 32},
		{"reads, 200 B, 1 client", "read", 200, 1},
		{"writes synced before they run, 200 B, 32 clients", "write", 200, 32},
	} {
		if b.rows.MatchString(row.name) {
			if err := b.compare(ctx, row, proxy); err != nil {
				return fmt.Errorf("%s: %w", row.name, err)
			}
		}
	}
	return nil
}

func (b *bench) compare(ctx context.Context, row gatewayRow, proxy *child) error {
	gate, err := b.serve(ctx, b.usual())
	if err != nil {
		return err
	}
	defer gate.remove()
	ours, err := gather(ctx, gate.agents, gate.pid(), row.clients, true)
	if err != nil {
		return err
	}
	defer ours.close()
	theirs, err := gather(ctx, proxy.url, proxy.cmd.Process.Pid, row.clients, false)
	if err != nil {
		return err
	}
	defer theirs.close()

	texts := b.prose(row.size)
	var rounds [2][]round
	var shares []float64
	for i := -1; i < b.rounds; i++ {
		d := b.duration
		if i < 0 {
			d /= 4 // to warm up
		}
		var pair [2]round
		for side, c := range []*crowd{ours, theirs} {
			if pair[side], err = c.load(ctx, d, row.tool, texts); err != nil {
				return err
			}
		}
		if i >= 0 {
			rounds[0], rounds[1] = append(rounds[0], pair[0]), append(rounds[1], pair[1])
			shares = append(shares, pair[0].perSecond/pair[1].perSecond)
		}
	}
	if err := gate.expectRecords(ctx, ours.calls()); err != nil {
		return err
	}
	cells := []string{row.name, fmt.Sprintf("**%.0f%%**", 100*median(shares))}
	for _, figure := range []func([]round) string{
		func(rs []round) string {
			return showCount(int64(medianOf(rs, func(r round) float64 { return r.perSecond })))
		},
		func(rs []round) string { return showTime(medianOf(rs, func(r round) time.Duration { return r.p50 })) },
		func(rs []round) string { return showTime(medianOf(rs, func(r round) time.Duration { return r.cpu })) },
	} {
		cells = append(cells, figure(rounds[0]), figure(rounds[1]))
	}
	b.row(cells...)
	return nil
}
