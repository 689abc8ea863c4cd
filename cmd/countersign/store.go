package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/server"
	"github.com/countersign-dev/countersign/internal/store"
)

func (a *app) storeCommand() *cobra.Command {
	cmd := parent("store", "Back up, restore or move the store")
	cmd.AddCommand(a.storeBackup(), a.storeRestore(), a.storeMove(), a.storeKey())
	return cmd
}

// onStore completes a command that opens the store itself.
func (a *app) onStore(cmd *cobra.Command, run func(ctx context.Context, cfg *config.Config, args []string, out io.Writer) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := a.clientConfig()
		if err != nil {
			return err
		}
		if cfg.Lacks("database_key") {
			return cfg.Errorf("database_key", "its variable or file is missing; provide it")
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		return run(ctx, cfg, args, cmd.OutOrStdout())
	}
	return cmd
}

func opener(cfg *config.Config) store.Opener {
	return func(ctx context.Context, opts store.Options) (*store.Store, error) {
		return server.OpenStore(ctx, cfg, opts)
	}
}

func readStore(ctx context.Context, cfg *config.Config, read func(*store.Store) error) error {
	s, err := server.OpenStore(ctx, cfg, store.Options{ReadOnly: true})
	if errors.Is(err, fs.ErrNotExist) && cfg.Database == "" {
		return fmt.Errorf("there is no store in %s yet; if the server has a config, name it with --config", cfg.State)
	}
	if err != nil {
		return err
	}
	return errors.Join(read(s), s.Close())
}

func (a *app) storeBackup() *cobra.Command {
	cmd := &cobra.Command{Use: "backup FILE", Short: "Write the whole store to a new file, while the server runs", Args: cobra.ExactArgs(1)}
	return a.onStore(cmd, func(ctx context.Context, cfg *config.Config, args []string, out io.Writer) error {
		if err := readStore(ctx, cfg, func(s *store.Store) error { return s.Backup(ctx, args[0]) }); err != nil {
			return err
		}
		backup, err := store.OpenBackup(ctx, args[0])
		if err != nil {
			return err
		}
		defer backup.Close()
		v, err := backup.Verify(ctx)
		if err != nil {
			return fmt.Errorf("%s is written, but cannot be restored: %w", args[0], err)
		}
		key := "It holds the store's key: keep it private."
		if backup.Key() == nil {
			key = "Restoring it takes database_key."
		}
		fmt.Fprintf(out, "Wrote %s, with an intact log of %d records. %s\n", args[0], v.Records, key)
		return nil
	})
}

func (a *app) storeRestore() *cobra.Command {
	cmd := &cobra.Command{Use: "restore {FILE | --in-place}", Short: "Fill an empty store from a backup", Args: cobra.MaximumNArgs(1)}
	inPlace := cmd.Flags().Bool("in-place", false, "make safe a database that other tools have restored, before any server starts on it")
	return a.onStore(cmd, func(ctx context.Context, cfg *config.Config, args []string, out io.Writer) (err error) {
		switch {
		case *inPlace != (len(args) == 0):
			return usagef("name a backup file, or give --in-place")
		case *inPlace:
			if err = readStore(ctx, cfg, func(*store.Store) error { return nil }); err == nil {
				err = store.Rewound(ctx, opener(cfg))
			}
		default:
			_, err = store.Restore(ctx, args[0], opener(cfg))
		}
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "Restored. Writes that were approved or running become unknown, every run is tainted, and grants and sign-ins are gone.\n"+
			"Repeat any stop or token revocation that came after the backup.")
		// It names records that the backup lacks, and is the proof that they existed.
		checkpoint := server.CheckpointFile(cfg, cfg.Database != "")
		aside := checkpoint + time.Now().UTC().Format(".before-20060102T150405")
		if err = os.Rename(checkpoint, aside); err == nil {
			fmt.Fprintln(out, "The old checkpoint is now", aside)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func (a *app) storeMove() *cobra.Command {
	cmd := &cobra.Command{Use: "move", Short: "Move the state folder's SQLite store to the empty PostgreSQL database of the config", Args: cobra.NoArgs}
	return a.onStore(cmd, func(ctx context.Context, cfg *config.Config, _ []string, out io.Writer) error {
		if cfg.Database == "" && !cfg.Lacks("database") {
			return cfg.Errorf("database", "set it to the URL of the PostgreSQL database to move to")
		}
		file := cfg.StateDir().Database()
		v, err := store.Move(ctx, file, server.CheckpointFile(cfg, false), opener(cfg))
		if err == nil {
			fmt.Fprintf(out, "Moved the store, with an intact log of %d records. The old file is now %s.moved.\n", v.Records, file)
		}
		return err
	})
}

func (a *app) storeKey() *cobra.Command {
	cmd := &cobra.Command{Use: "key", Short: "Print the store's secret key, for database_key", Args: cobra.NoArgs}
	return a.onStore(cmd, func(ctx context.Context, cfg *config.Config, _ []string, out io.Writer) error {
		return readStore(ctx, cfg, func(s *store.Store) error {
			if s.Key() == nil {
				return errors.New("the store does not hold its key")
			}
			_, err := fmt.Fprintf(out, "%x\n", s.Key())
			return err
		})
	})
}

func (a *app) auditCheckpoint() *cobra.Command {
	cmd := &cobra.Command{Use: "checkpoint", Short: "Print a signed statement of where the log ends, to keep elsewhere", Args: cobra.NoArgs}
	return a.onStore(cmd, func(ctx context.Context, cfg *config.Config, _ []string, out io.Writer) error {
		return readStore(ctx, cfg, func(s *store.Store) error {
			checkpoint, err := s.Checkpoint(ctx)
			if err != nil {
				return err
			}
			return json.NewEncoder(out).Encode(checkpoint)
		})
	})
}

// verifyAgainst verifies a log, and holds it against the checkpoints in files.
func verifyAgainst(ctx context.Context, log auditLog, files []string) (api.Verification, error) {
	if len(files) == 0 {
		return log.Verify(ctx)
	}
	local, ok := log.(api.Log)
	if !ok {
		return api.Verification{}, errors.New("--checkpoint takes no server's word, and needs the store itself; run it with a config that can open the store")
	}
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return api.Verification{}, err
		}
		read, err := audit.ReadCheckpoints(file)
		if err = errors.Join(err, file.Close()); err != nil {
			return api.Verification{}, fmt.Errorf("%s: %w", name, err)
		}
		local.Checkpoints = append(local.Checkpoints, read...)
	}
	return local.Verify(ctx)
}

func printIntact(out io.Writer, v api.Verification) {
	fmt.Fprintf(out, "The log is intact: %d records.\n", v.Records)
	for _, head := range v.Heads {
		if head.Seq > 0 {
			fmt.Fprintf(out, "Chain %d ends at record %d with hash %x\n", head.Chain, head.Seq, head.Hash[:])
		}
	}
	fmt.Fprintf(out, "Checkpoints that it agrees with: %d.\n", v.Checkpoints-v.Outlived)
	if !v.Cut.IsZero() {
		fmt.Fprintf(out, "Retention has removed records from before %s. Checkpoints that name some of those: %d.\n", v.Cut.Format(time.RFC3339), v.Outlived)
	}
}
