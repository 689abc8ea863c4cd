package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
)

func (a *app) stopCommand() *cobra.Command {
	var s api.Switch
	var lift bool
	cmd := &cobra.Command{
		Use:   "stop (--run ID | --tenant NAME | --all)",
		Short: "Deny the calls of a run, a tenant or everyone, until the stop is lifted",
		Long: "Deny the calls of a run, a tenant or everyone, approved ones too, until the stop is lifted.\n" +
			"`countersign status` lists the stops. To end the server, use `countersign shutdown`.",
	}
	cmd.Flags().StringVar(&s.Run, "run", "", "stop the run with this `ID`")
	cmd.Flags().StringVar(&s.Tenant, "tenant", "", "stop the tenant with this `NAME`")
	cmd.Flags().BoolVar(&s.All, "all", false, "stop everything")
	cmd.Flags().StringVar(&s.Reason, "reason", "", "tell the model this `TEXT`")
	cmd.Flags().BoolVar(&lift, "lift", false, "lift the stop")
	cmd.MarkFlagsOneRequired("run", "tenant", "all")
	cmd.MarkFlagsMutuallyExclusive("run", "tenant", "all")
	_ = cmd.RegisterFlagCompletionFunc("run", a.completeRuns())
	return a.onConsole(cmd, func(c *session, _ []string) error {
		var stops api.Stops
		s.On = !lift
		if err := c.Post(c.ctx, "/v1/stops", s, &stops); err != nil {
			return err
		}
		what := cmp.Or(s.Run, s.Tenant, "everything")
		if lift {
			return c.report(stops, "Lifted the stop on %s.", what)
		}
		return c.report(stops, "Stopped %s. Calls that have started carry on. Lift it with --lift.", what)
	})
}
