// Speed is the project's benchmark. It builds the binary, loads it over
// loopback with every guard on, checks each answer, and prints Markdown tables.
//
//	go run ./internal/bench/speed [-sections gateway,flat] [-rounds 3] [-duration 2s]
//
// docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

const module = "github.com/countersign-dev/countersign"

// A bench is one run of the command.
type bench struct {
	out      io.Writer
	binary   string
	dir      string // holds all that the run writes
	began    time.Time
	echo     *child
	rounds   int
	duration time.Duration
	rows     *regexp.Regexp
	seed     uint64
	cpu      bool
	records  int
}

// A section prints one table.
type section struct {
	name      string
	run       func(*bench, context.Context) error
	onRequest bool
}

func sections() []section {
	return []section{
		{name: "gateway", run: (*bench).gateway},
		{name: "footprint", run: (*bench).footprint},
		{name: "flat", run: (*bench).flat},
		{name: "inputs", run: (*bench).inputs},
		{name: "parts", run: (*bench).parts},
		{name: "packages", run: (*bench).packages, onRequest: true},
		{name: "console", run: (*bench).console, onRequest: true},
	}
}

func main() {
	var err error
	if len(os.Args) > 2 && os.Args[1] == childFlag {
		err = runChild(os.Args[2], os.Args[3:])
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		err = run(ctx, os.Args[1:], os.Stdout)
		stop()
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "speed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var all, usual []string
	for _, s := range sections() {
		if all = append(all, s.name); !s.onRequest {
			usual = append(usual, s.name)
		}
	}
	b := &bench{out: out, began: time.Now()}
	flags := flag.NewFlagSet("speed", flag.ContinueOnError)
	chosen := flags.String("sections", strings.Join(usual, ","), "`names` from "+strings.Join(all, ", ")+"; or all")
	rows := flags.String("rows", "", "measure only the rows that match this `regexp`")
	flags.StringVar(&b.binary, "binary", "", "measure this `file` instead of building the checkout")
	flags.IntVar(&b.rounds, "rounds", 3, "rounds of each measurement; the median is printed")
	flags.DurationVar(&b.duration, "duration", 2*time.Second, "how long one round of load lasts")
	flags.Uint64Var(&b.seed, "seed", 0, "seed of the payloads (default: random)")
	flags.BoolVar(&b.cpu, "cpu", false, "time single operations by CPU time, which is steadier on a busy machine")
	flags.IntVar(&b.records, "records", 5_000_000, "size of the log in the console section, which takes about 600 bytes of disk for each")
	err := flags.Parse(args)
	if err != nil {
		return err
	}
	if b.rows, err = regexp.Compile(*rows); err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	names := all
	if *chosen != "all" {
		names = strings.Split(*chosen, ",")
	}
	for _, name := range names {
		if !slices.Contains(all, name) {
			return fmt.Errorf("there is no section %q; choose from %s", name, strings.Join(all, ", "))
		}
	}
	if b.rounds < 1 || b.duration <= 0 || b.records < 1 {
		return errors.New("-rounds, -duration and -records must be above zero")
	}
	if runtime.GOOS != "linux" {
		return errors.New("the benchmark reads other processes' CPU time and memory, which it can do only on Linux")
	}
	if b.seed == 0 {
		b.seed = uint64(rand.Uint32())
	}
	if b.dir, err = os.MkdirTemp("", "countersign-speed-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if err := b.build(ctx); err != nil {
		return err
	}
	if b.echo, err = startChild(ctx, "echo"); err != nil {
		return err
	}
	defer b.echo.stop()
	fmt.Fprintf(out, "%s, %s/%s, %d cores; %d rounds of %s; seed %d.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.rounds, b.duration, b.seed)
	for _, s := range sections() {
		if slices.Contains(names, s.name) {
			if failure := s.run(b, ctx); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", s.name, failure))
			}
		}
	}
	return err
}

// build sets b.binary to an absolute path, building it if none was given.
func (b *bench) build(ctx context.Context) (err error) {
	if b.binary != "" {
		b.binary, err = filepath.Abs(b.binary)
		return err
	}
	b.binary = filepath.Join(b.dir, "countersign")
	if out, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", b.binary, module+"/cmd/countersign").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}
