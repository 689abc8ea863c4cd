package sandbox_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/countersign-dev/countersign/sandbox"
)

func Example() {
	s, err := sandbox.New(sandbox.Options{
		Write:  []string{"."},
		Hosts:  []string{"registry.example.com"},
		Limits: sandbox.Limits{Time: time.Minute, Memory: 512 << 20},
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := s.Run(context.Background(), sandbox.Command{Argv: []string{"make", "test"}, Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.ExitCode, result.Killed)
}
