package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/atomicfile"
	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/overlay"
)

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NODE|FILE.pem...",
		Short: "Revoke a node's certificates",
		Long: "Add a node's certificate, and those that it replaced, to the revocation list in the folder's ca.pem.\n" +
			"Then copy ca.pem to every site. A running relay reloads the file and disconnects the node.",
		Args: cobra.MinimumNArgs(1),
	}
	dir := cmd.Flags().String("dir", "certs", "the `folder` of the authority and the certificates")
	earlier := cmd.Flags().Bool("replaced", false, "revoke only the certificates that --renew has replaced")
	cmd.RunE = func(cmd *cobra.Command, nodes []string) error {
		authority, isNew, err := loadAuthority(*dir)
		if err != nil {
			return err
		} else if isNew {
			return fmt.Errorf("%s holds no certificate authority; give the folder of ca.pem and ca.key with --dir", *dir)
		}
		var certificates [][]byte
		for _, node := range nodes {
			paths, err := certificatesOf(*dir, node, *earlier)
			if err != nil {
				return err
			}
			for _, path := range paths {
				certificate, err := bounded.ReadFile(path, bounded.Credential)
				if err != nil {
					return err
				}
				certificates = append(certificates, certificate)
			}
		}
		revoked, err := overlay.Revoke(authority, certificates...)
		if err != nil {
			return err
		}
		path := filepath.Join(*dir, authorityName+".pem")
		if err := atomicfile.Replace(path, revoked, 0o644); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), path)
		fmt.Fprintf(cmd.ErrOrStderr(), "Certificates revoked: %d. Copy that file to every site; a site refuses them only once it has the file.\n", len(certificates))
		return nil
	}
	return cmd
}

// certificatesOf returns the files of a node's certificates. A file stands for itself.
func certificatesOf(dir, node string, onlyReplaced bool) (paths []string, err error) {
	if strings.HasSuffix(node, ".pem") {
		return []string{node}, nil
	}
	folder := filepath.Join(dir, replacedFolder, node)
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		paths = append(paths, filepath.Join(folder, entry.Name()))
	}
	if current := filepath.Join(dir, node+".pem"); !onlyReplaced && exists(current) {
		paths = append(paths, current)
	}
	if paths == nil {
		return nil, fmt.Errorf("%s holds no such certificate of %s; give its .pem file in place of the name", dir, node)
	}
	return paths, nil
}
