package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/bcrypt"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/kv"
)

func (a *app) passwdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "passwd USER",
		Short: "Set a user's password, with no login",
		Long: `Give a user a new password, which is asked for, or is the first line of stdin. It takes the store in place of a login,
so it is the way back from a lost password of root. The user's tokens end. Manage users otherwise with etcdctl.`,
		Args: exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			password, err := readPassword("New password of " + args[0])
			if err != nil {
				return err
			}
			if password == "" {
				return usagef("the password is empty")
			}
			hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
			if err != nil {
				return usageError{err}
			}
			a.config.Existing = true
			return a.withWriter(cmd.Context(), func(ctx context.Context, db kv.Backend) error { return setPassword(ctx, db, args[0], hash) })
		},
	}
	a.addWait(cmd)
	return cmd
}

func setPassword(ctx context.Context, db kv.Transactor, name string, hash []byte) error {
	_, err := kv.Update(ctx, db, func(t *kv.Tx) error {
		return accounts.Edit(t, func(set *accounts.Set) error {
			user, err := set.User(name)
			if err != nil {
				return fmt.Errorf("%w: %q", err, name)
			}
			// A root who had only a certificate may have lost that.
			user.NoPassword = false
			return set.SetPassword(name, hash)
		})
	})
	return err
}
