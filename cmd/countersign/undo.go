package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
)

func (a *app) undoCommand() *cobra.Command {
	return asking(a, "undo CALL", "Take back a call, unless its target has changed since", cobra.ExactArgs(1),
		func(args []string) (string, string, any) {
			return http.MethodPost, "/v1/calls/" + url.PathEscape(args[0]) + "/undo", nil
		},
		func(w io.Writer, undo api.Call) error {
			if undo.Status != countersign.OK {
				return fmt.Errorf("the undo %s may or may not have taken effect; check, and settle it with `countersign approvals`", undo.ID)
			}
			fmt.Fprintf(w, "Undone, on record as %s.\n", undo.ID)
			printBlock(w, "Result", undo.ResultText)
			return nil
		})
}
