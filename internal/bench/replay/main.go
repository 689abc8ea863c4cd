// Replay takes recorded, ordinary agent runs through a real gate, and counts how
// often a person would have been needed under each taint setting.
//
//	go run ./internal/bench/replay [-v] FOLDER
//
// FOLDER holds tools.json and any number of .jsonl files: see [load]. The person
// approves everything, so the figures measure friction and not safety. The exit
// code is 1 if a run cannot finish under taint: guarded.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
)

func main() {
	verbose := flag.Bool("v", false, "list each call that was stopped")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: replay [-v] FOLDER, where FOLDER holds tools.json and runs as .jsonl")
		os.Exit(2)
	}
	if err := report(context.Background(), os.Stdout, flag.Arg(0), *verbose); err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(1)
	}
}

func report(ctx context.Context, w io.Writer, folder string, verbose bool) error {
	data, err := load(folder)
	if err != nil {
		return err
	}
	guarded, err := replay(ctx, data, false)
	if err != nil {
		return err
	}
	strict, err := replay(ctx, data, true)
	if err != nil {
		return err
	}
	if verbose {
		for _, line := range guarded.stops {
			fmt.Fprintln(w, line)
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "taint\truns\tfinish\tneed an override\task nobody\tdecisions\tdecisions a run\tinvalid calls")
	for _, row := range []struct {
		name string
		tally
	}{{"guarded", guarded}, {"strict", strict}} {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%.2f\t%d\n", row.name, len(data.runs), row.finished, row.overridden, row.unasked,
			row.decisions, float64(row.decisions)/float64(len(data.runs)), row.invalid)
	}
	if err := table.Flush(); err != nil {
		return fmt.Errorf("print the table: %w", err)
	}
	if guarded.finished < len(data.runs) {
		return errors.New("some runs cannot finish under taint: guarded; -v shows where they stop")
	}
	return nil
}
