package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
)

func (a *app) storeCommand() *cobra.Command {
	return group("store", "Read and write the key-value stores that relays replicate between sites",
		a.storeGet(), a.storeKeys(), a.storeWatch(),
		a.storeWrite("put", "Set a key", (*overlay.Store).Put),
		a.storeWrite("put-unique", "Set a key, and fail if it exists", (*overlay.Store).PutUnique),
		a.storeWrite("add", "Add to a counter, text, set, list or map", (*overlay.Store).Add),
		a.storeWrite("subtract", "Take from a counter, text, set, list or map", (*overlay.Store).Subtract),
		a.withStore(&cobra.Command{Use: "erase STORE KEY", Short: "Remove a key", Args: cobra.ExactArgs(2)},
			func(ctx context.Context, s *overlay.Store, args []string) error { return s.Erase(ctx, args[1]) }),
		a.withStore(&cobra.Command{Use: "clear STORE", Short: "Remove every key", Args: cobra.ExactArgs(1)},
			func(ctx context.Context, s *overlay.Store, _ []string) error { return s.Clear(ctx) }),
	)
}

// withStore runs a command's body on an attached clone of the store that its
// first argument names. The body's context ends at the --timeout.
func (a *app) withStore(cmd *cobra.Command, run func(ctx context.Context, s *overlay.Store, args []string) error) *cobra.Command {
	v := &visitor{}
	return a.visiting(v, cmd, func(cmd *cobra.Command, args []string) error {
		name := args[0]
		normalizeKey(args)
		s, err := v.Clone(name)
		if err != nil {
			return usageError{err}
		}
		defer s.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), v.timeout)
		defer cancel()
		if err := s.AwaitIdle(ctx); err != nil {
			return explainNoMaster(err, v.Visit, name)
		}
		if err = run(ctx, s, args); errors.Is(err, overlay.ErrDenied) {
			return fmt.Errorf("%w; add this site to relay.store_writers at the master", err)
		}
		return err
	})
}

// normalizeKey gives each prefix of the networks store one form, so that a put replaces and an erase finds it.
func normalizeKey(args []string) {
	if args[0] == relay.NetworksStore && len(args) > 1 {
		if prefix, err := textparse.Prefix(args[1]); err == nil {
			args[1] = prefix.String()
		}
	}
}

func explainNoMaster(err error, visit *relay.Visit, name string) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return errors.Join(fmt.Errorf("no master of the store %q answered in time; one reachable relay must name it in relay.stores", name), visit.IgnoredMasters(name))
}

type storeWriter func(s *overlay.Store, ctx context.Context, key string, v overlay.Value, ttl time.Duration) error

func (a *app) storeWrite(verb, short string, write storeWriter) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " STORE KEY VALUE", Short: short}
	isPut := strings.HasPrefix(verb, "put")
	kind := "counter"
	if isPut {
		kind = "text"
	}
	cmd.Flags().StringVar(&kind, "type", kind, "the value's type: text, counter, set or list (a JSON array), or map (a JSON object)")
	ttl := cmd.Flags().Duration("ttl", 0, "erase the key after this long; 0 keeps it")
	var value overlay.Value
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(3), func(_ *cobra.Command, args []string) (err error) {
		if value, err = parseValue(strings.ToLower(kind), args[2]); err != nil {
			return usagef("%q is not a value of --type %s: %v", args[2], kind, err)
		}
		if *ttl < 0 {
			return usagef("--ttl must not be negative")
		}
		if args[0] != relay.NetworksStore {
			return nil
		}
		if _, isText := value.Any().(string); !isText || !isPut {
			return usagef("the networks store holds only text values; use `weir store put` without --type")
		}
		if err := metadata.CheckStoredNetwork(args[1], args[2]); err != nil {
			return usageError{err}
		}
		return nil
	})
	return a.withStore(cmd, func(ctx context.Context, s *overlay.Store, args []string) error {
		return write(s, ctx, args[1], value, *ttl)
	})
}

func parseValue(kind, text string) (overlay.Value, error) {
	var items []string
	switch kind {
	case "text":
		return overlay.Text(text), nil
	case "counter":
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		return overlay.Counter(n), errors.Unwrap(err)
	case "set":
		err := json.Unmarshal([]byte(text), &items)
		return overlay.Set(items...), err
	case "list":
		err := json.Unmarshal([]byte(text), &items)
		return overlay.List(items...), err
	case "map":
		var fields map[string]string
		err := json.Unmarshal([]byte(text), &fields)
		return overlay.Map(fields), err
	}
	return overlay.Value{}, errors.New("the types are text, counter, set, list and map")
}
