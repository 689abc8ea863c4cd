package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// packages runs the Go benchmarks that have baselines of their own. They build
// what they need from the checkout, whatever -binary says.
func (b *bench) packages(ctx context.Context) (failures error) {
	b.table("The packages' own benchmarks", "benchmark", "figures")
	for _, p := range []struct{ name, pkg, pattern, benchtime string }{
		{"hook", "internal/hook", "Process", "100x"},
		{"sandbox", "internal/e2e", "ConfinedTrue", "200x"},
		{"PostgreSQL", "internal/e2e", "Nodes", "3000x"},
		{"scrub", "internal/scrub", "JSON/^(source|prose|nested|cyrillic|base64|links|near-tokens|tokens)$/65536", "100ms"},
	} {
		if !b.rows.MatchString(p.name) {
			continue
		}
		out, err := exec.CommandContext(ctx, "go", "test", module+"/"+p.pkg, "-run", "^$", "-bench", p.pattern, "-benchtime", p.benchtime).CombinedOutput()
		rows := 0
		for line := range strings.Lines(string(out)) {
			// A result is a name, a count, and pairs of a value and its unit.
			fields := strings.Fields(line)
			if len(fields) < 4 || len(fields)%2 != 0 || !strings.HasPrefix(fields[0], "Benchmark") {
				continue
			}
			var figures []string
			for pair := range slices.Chunk(fields[2:], 2) {
				if !strings.HasSuffix(pair[1], "/op") {
					figures = append(figures, strings.Join(pair, " "))
				}
			}
			name := strings.TrimSuffix(strings.TrimPrefix(fields[0], "Benchmark"), fmt.Sprint("-", runtime.GOMAXPROCS(0)))
			b.row(p.name+": "+name, strings.Join(figures, ", "))
			rows++
		}
		if err != nil || rows == 0 {
			failures = errors.Join(failures, fmt.Errorf("%s gave no figures: %w", p.name, errors.Join(err, errors.New(string(out)))))
		}
	}
	return failures
}
