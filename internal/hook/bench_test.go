package hook_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/e2e"
)

// BenchmarkProcess times whole hook processes against a running server, in turns with an empty Go program.
// The figures are medians. The target for extra-ms is at most 10.
func BenchmarkProcess(b *testing.B) {
	in := e2e.Serve(b, "budgets: {calls: 1000000, repeats: 1000000}")
	empty := filepath.Join(in.Home, "empty.exe")
	source := in.Write("empty.go", "package main\n\nfunc main() {}\n")
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", empty, source).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, tt := range []struct{ name, script string }{{"read", "git status"}, {"write", "go test ./..."}} {
		b.Run(tt.name, func(b *testing.B) {
			timed := func(cmd *exec.Cmd) time.Duration {
				cmd.Stdin = strings.NewReader(before(in.Home, tt.script))
				began := time.Now()
				if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
					b.Fatalf("%v: %s", err, out)
				}
				return time.Since(began)
			}
			var hooks, empties []time.Duration
			for b.Loop() {
				hooks = append(hooks, timed(in.Command("", "hook", "claude-code")))
				empties = append(empties, timed(exec.CommandContext(b.Context(), empty)))
			}
			median := func(all []time.Duration) float64 {
				slices.Sort(all)
				return all[len(all)/2].Seconds() * 1000
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(hooks), "hook-ms")
			b.ReportMetric(median(empties), "empty-ms")
			b.ReportMetric(median(hooks)-median(empties), "extra-ms")
		})
	}
}
