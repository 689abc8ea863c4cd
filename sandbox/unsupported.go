//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"context"
	"fmt"
	"runtime"
)

type host struct{}

func findHost() (*host, error) {
	return nil, fmt.Errorf("%w: it needs Linux on x86-64 or arm64, and this is %s/%s; run Countersign in a Linux virtual machine or under WSL 2",
		ErrUnavailable, runtime.GOOS, runtime.GOARCH)
}

func (*host) protections() []Protection { return nil }

func (*Sandbox) run(context.Context, Command, Limits) (Result, error) {
	return Result{}, ErrUnavailable
}
