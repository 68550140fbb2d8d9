package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/atomicfile"
	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
)

const (
	authorityName = "ca"
	// replacedFolder keeps the certificates that were renewed, which stay valid until they are revoked.
	replacedFolder    = "replaced"
	authorityValidity = 20 * 365 * 24 * time.Hour
)

func certsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "certs NODE...",
		Short: "Make a certificate authority, and a certificate for each node",
		Long: "Make NODE.pem and NODE.key for each node, signed by the authority in the folder's ca.pem and ca.key.\n" +
			"If those two files are missing, it makes them first. It overwrites no file unless you give --renew.\n" +
			"A node belongs to the site of its own name, unless --site says otherwise.",
		Args: cobra.MinimumNArgs(1),
	}
	dir := cmd.Flags().String("dir", "certs", "the `folder` for the files")
	days := cmd.Flags().Uint16("days", 3650, "how many `days` the nodes' certificates are valid")
	sites := cmd.Flags().StringSlice("site", nil, "the nodes' `site`, followed by any other sites whose records they export")
	renew := cmd.Flags().Bool("renew", false, "replace the nodes' certificates and keys; they keep their sites")
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		if *days == 0 {
			return usagef("--days must be more than 0")
		}
		authority, isNew, err := loadAuthority(*dir)
		if err != nil {
			return err
		}
		var names []string
		replaced := map[string][]byte{}
		pairs := map[string]overlay.KeyPair{authorityName: authority}
		if isNew {
			names = append(names, authorityName)
		}
		for _, id := range ids {
			if _, twice := pairs[id]; twice || strings.EqualFold(id, authorityName) {
				return usagef("%q is given twice, or is the name of the authority's files; give each node a name of its own", id)
			}
			if relay.IsVisitor(id) {
				return usagef("%q is not a node id, since a tilde marks a command that joins the mesh; choose a name without one", id)
			}
			own := *sites
			if *renew {
				if replaced[id], err = bounded.ReadFile(filepath.Join(*dir, id+".pem"), bounded.Credential); err == nil && own == nil {
					own, err = overlay.SitesOf(replaced[id])
				}
				if err != nil {
					return fmt.Errorf("%s has no certificate to renew: %w", id, err)
				}
			}
			if pairs[id], err = overlay.IssueForSites(authority, id, own, time.Duration(*days)*24*time.Hour); err != nil {
				return usageError{err}
			}
			if !*renew && (exists(filepath.Join(*dir, id+".key")) || exists(filepath.Join(*dir, id+".pem"))) {
				return fmt.Errorf("%s has a certificate in %s already; add --renew to replace it", id, *dir)
			}
			names = append(names, id)
		}
		return writePairs(cmd.OutOrStdout(), *dir, names, pairs, replaced)
	}
	return cmd
}

// writePairs writes the named key pairs, and keeps the certificates that they replace.
func writePairs(out io.Writer, dir string, names []string, pairs map[string]overlay.KeyPair, replaced map[string][]byte) error {
	for _, name := range names {
		base := filepath.Join(dir, name)
		write := createFile
		if old := replaced[name]; old != nil {
			write = atomicfile.Replace // a running relay may read it at any moment
			if err := createFile(filepath.Join(dir, replacedFolder, name, rand.Text()[:8]+".pem"), old, 0o644); err != nil {
				return err
			}
		}
		if err := errors.Join(write(base+".key", pairs[name].Key, 0o600), write(base+".pem", pairs[name].Certificate, 0o644)); err != nil {
			return err
		}
		fmt.Fprintf(out, "%s.pem\n%s.key\n", base, base)
	}
	return nil
}

func loadAuthority(dir string) (pair overlay.KeyPair, isNew bool, err error) {
	base := filepath.Join(dir, authorityName)
	certificate, errCert := bounded.ReadFile(base+".pem", bounded.Credential)
	key, errKey := bounded.ReadFile(base+".key", bounded.Credential)
	if errors.Is(errCert, fs.ErrNotExist) && errors.Is(errKey, fs.ErrNotExist) {
		pair, err = overlay.NewAuthority(authorityValidity)
		return pair, true, err
	}
	if err := errors.Join(errCert, errKey); err != nil {
		return pair, false, fmt.Errorf("signing needs both files of the authority: %w", err)
	}
	return overlay.KeyPair{Certificate: certificate, Key: key}, false, nil
}

func createFile(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
