package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
)

// masterWait is how long a read looks for a master before it tries the site's copy.
const masterWait = 3 * time.Second

// storeReader is a command that reads a store from its master, or else from the site's copy.
type storeReader struct {
	cmd     *cobra.Command
	env     *stage.Env
	name    string
	timeout time.Duration
}

// readingStore runs a command's body with either an attached clone or the site's copy. The other is nil.
func (a *app) readingStore(cmd *cobra.Command, run func(r *storeReader, live *attachedStore, stale *relay.Copy, args []string) error) *cobra.Command {
	r := &storeReader{cmd: cmd}
	cmd.Long = cmd.Short + ".\nIf the store's master does not answer, the command reads this site's copy, and warns that it may be stale."
	addTimeoutFlag(cmd, &r.timeout)
	cmd.RunE = a.withEnv(func(_ *cobra.Command, env *stage.Env, args []string) error {
		r.env, r.name = env, args[0]
		normalizeKey(args)
		live, stale, err := r.open()
		if err != nil {
			return err
		}
		if live != nil {
			defer live.close()
		}
		return run(r, live, stale, args)
	})
	return cmd
}

func (r *storeReader) open() (*attachedStore, *relay.Copy, error) {
	live, why := r.attach(min(masterWait, r.timeout))
	if _, isUsage := errors.AsType[usageError](why); why == nil || isUsage {
		return live, nil, why
	}
	ctx, cancel := context.WithTimeout(r.cmd.Context(), r.timeout)
	defer cancel()
	stale, err := relay.ReadCopy(ctx, r.env, r.name)
	if err == nil {
		fmt.Fprintf(r.cmd.ErrOrStderr(), "This may be stale: it is from this site's copy of the store %s, which last changed at %s.\nThe master is out of reach: %v\n",
			r.name, stale.Changed.UTC().Format(time.RFC3339), why)
		return nil, stale, nil
	}
	if r.timeout > masterWait {
		if live, why = r.attach(r.timeout - masterWait); why == nil {
			return live, nil, nil
		}
	}
	if !errors.Is(err, relay.ErrNoCopy) {
		err = fmt.Errorf("this site's copy cannot be read either: %w", err)
	}
	return nil, nil, errors.Join(why, err)
}

// attachedStore is a clone that has its master's content.
type attachedStore struct {
	*overlay.Store
	visit *relay.Visit
}

func (s *attachedStore) close() {
	s.Close()
	s.visit.Close()
}

// attach waits up to wait for a relay, and again for a master. A master that it finds has the whole --timeout to answer.
func (r *storeReader) attach(wait time.Duration) (*attachedStore, error) {
	visit, err := joinMesh(r.cmd, r.env, wait, nil)
	if err != nil {
		return nil, err
	}
	clone, err := visit.Clone(r.name)
	if err != nil {
		visit.Close()
		return nil, usageError{err}
	}
	awaitFor := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(r.cmd.Context(), limit)
		defer cancel()
		return clone.AwaitIdle(ctx)
	}
	if err = awaitFor(wait); err != nil && len(visit.Masters(r.name)) > 0 {
		err = awaitFor(r.timeout - wait)
	}
	s := &attachedStore{clone, visit}
	if err != nil {
		defer s.close()
		return nil, explainNoMaster(err, visit, r.name)
	}
	return s, nil
}

func (a *app) storeGet() *cobra.Command {
	cmd := &cobra.Command{Use: "get STORE KEY", Short: "Print a key's value: text as it is, and other types as JSON", Args: cobra.ExactArgs(2)}
	return a.readingStore(cmd, func(_ *storeReader, live *attachedStore, stale *relay.Copy, args []string) (err error) {
		var value overlay.Value
		var found bool
		if live == nil {
			value, found = stale.Values[args[1]]
		} else if value, found, err = live.Get(cmd.Context(), args[1]); err != nil {
			return err
		}
		if !found {
			return fmt.Errorf("the store %s has no key %q; `weir store keys` lists its keys", args[0], args[1])
		}
		text, isText := value.Any().(string)
		if !isText {
			encoded, err := json.Marshal(value.Any())
			if err != nil {
				return err
			}
			text = string(encoded)
		}
		return printText(cmd.OutOrStdout(), text+"\n")
	})
}

func (a *app) storeKeys() *cobra.Command {
	cmd := &cobra.Command{Use: "keys STORE", Short: "List a store's keys", Args: cobra.ExactArgs(1)}
	format := output.Flag(cmd.Flags())
	return a.readingStore(cmd, func(_ *storeReader, live *attachedStore, stale *relay.Copy, _ []string) (err error) {
		var keys []string
		if live == nil {
			keys = slices.Sorted(maps.Keys(stale.Values))
		} else if keys, err = live.Keys(cmd.Context()); err != nil {
			return err
		}
		w := output.New(cmd.OutOrStdout(), *format, "key")
		for _, key := range keys {
			_ = w.Row(key)
		}
		return w.Close()
	})
}

func (a *app) storeWatch() *cobra.Command {
	cmd := &cobra.Command{Use: "watch STORE", Short: "Print a store's content, then each change", Args: cobra.ExactArgs(1)}
	format := output.Flag(cmd.Flags())
	return a.readingStore(cmd, func(r *storeReader, live *attachedStore, stale *relay.Copy, _ []string) error {
		ctx, w := cmd.Context(), output.New(cmd.OutOrStdout(), *format, "event", "key", "value")
		show := func(changes []overlay.Change) error {
			for _, c := range changes {
				var value any
				if !c.Removes() {
					value = c.Value.Any()
				}
				_ = w.Row(c.Kind.String(), c.Key, value)
			}
			return w.Close() // which only flushes
		}
		if live == nil {
			if err := show(difference(nil, stale.Values)); err != nil {
				return err
			}
			for live == nil {
				if !retry.Sleep(ctx, time.Second) {
					return nil
				}
				live, _ = r.attach(r.timeout) // the warning has given the reason
			}
			defer live.close()
			fmt.Fprintln(cmd.ErrOrStderr(), "The master answers again.")
		}
		err := live.Watch(ctx, func(changes []overlay.Change) error {
			if stale != nil { // these are the whole store
				current := map[string]overlay.Value{}
				for _, c := range changes {
					current[c.Key] = c.Value
				}
				changes, stale = difference(stale.Values, current), nil
			}
			return show(changes)
		})
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
}

// difference returns the changes that turn one content into another.
func difference(from, to map[string]overlay.Value) (changes []overlay.Change) {
	for _, key := range slices.Sorted(maps.Keys(from)) {
		if _, kept := to[key]; !kept {
			changes = append(changes, overlay.Change{Kind: overlay.Erased, Key: key})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(to)) {
		if old, found := from[key]; !found {
			changes = append(changes, overlay.Change{Kind: overlay.Inserted, Key: key, Value: to[key]})
		} else if !old.Equal(to[key]) {
			changes = append(changes, overlay.Change{Kind: overlay.Updated, Key: key, Value: to[key]})
		}
	}
	return changes
}
