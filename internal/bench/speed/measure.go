package main

import (
	"errors"
	"fmt"
	"time"
)

// An op is one operation to time. Do checks its own result.
type op struct {
	// before, if set, prepares each repeat, and is not timed.
	before, do func() error
	// pids are the processes, besides this one, whose CPU time counts under -cpu.
	pids []int
}

func (b *bench) clock(pids []int) (time.Duration, error) {
	if !b.cpu {
		return time.Since(b.began), nil
	}
	total := ownCPUTime()
	for _, pid := range pids {
		used, err := cpuTime(pid)
		if err != nil {
			return 0, err
		}
		total += used
	}
	return total, nil
}

func (b *bench) once(o op) (time.Duration, error) {
	if o.before != nil {
		if err := o.before(); err != nil {
			return 0, err
		}
	}
	start, errStart := b.clock(o.pids)
	err := o.do()
	end, errEnd := b.clock(o.pids)
	return end - start, errors.Join(err, errStart, errEnd)
}

// medians times ops in turns, after one turn to warm up. It goes on for at
// least -rounds turns, and for a tenth of -duration.
func (b *bench) medians(ops ...op) ([]time.Duration, error) {
	const mostTurns = 200
	took := make([][]time.Duration, len(ops))
	for turn, start := 0, time.Now(); turn <= b.rounds || turn <= mostTurns && time.Since(start) < b.duration/10; turn++ {
		for i, o := range ops {
			d, err := b.once(o)
			if err != nil {
				return nil, err
			}
			took[i] = append(took[i], d)
		}
	}
	medians := make([]time.Duration, len(ops))
	for i := range ops {
		medians[i] = median(took[i][1:])
	}
	return medians, nil
}

// A growth compares one operation at two sizes.
type growth struct {
	name         string
	small, large int
	at           func(size int) (op, error)
}

// times returns the times at both sizes, and their ratio.
func (b *bench) times(g growth) (small, large, ratio string, err error) {
	ops := make([]op, 2)
	for i, size := range []int{g.small, g.large} {
		if ops[i], err = g.at(size); err != nil {
			return "", "", "", fmt.Errorf("%s: %w", g.name, err)
		}
	}
	took, err := b.medians(ops...)
	if err != nil {
		return "", "", "", fmt.Errorf("%s: %w", g.name, err)
	}
	return showTime(took[0]), showTime(took[1]), fmt.Sprintf("×%.1f", float64(took[1])/float64(took[0])), nil
}

// growths prints a row for each one that is wanted. One that fails does not
// keep the others from being measured.
func (b *bench) growths(all ...growth) (failures error) {
	for _, g := range all {
		if !b.rows.MatchString(g.name) {
			continue
		}
		small, large, ratio, err := b.times(g)
		if failures = errors.Join(failures, err); err == nil {
			b.row(g.name, showCount(int64(g.small)), small, showCount(int64(g.large)), large, ratio)
		}
	}
	return failures
}

func (b *bench) growthTable(title string) {
	b.table(title, "what, by what", "small", "time", "large", "time", "growth")
}
