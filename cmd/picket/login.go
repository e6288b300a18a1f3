package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// A login is who to be at the nodes. Its name is empty if none was given.
type login struct {
	given          string
	name, password string
}

// addCredentials adds the flags with which a command shows nodes who it is.
func (a *app) addCredentials(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&a.tls.ca, "cacert", "", "connect by TLS, and trust the authority in this `file`")
	flags.StringVar(&a.tls.cert, "cert", "", "connect by TLS, and show the certificate in this `file`")
	flags.StringVar(&a.tls.key, "key", "", "the `file` with the key of --cert")
	flags.StringVar(&a.login.given, "user", "", "log in to the nodes as `NAME[:PASSWORD]`; also PICKET_USER. With no password, it is asked for")
}

// complete asks for the password at its first call, if that was left out.
func (l *login) complete() error {
	text := cmp.Or(l.given, os.Getenv("PICKET_USER"))
	if text == "" || l.name != "" {
		return nil
	}
	name, password, whole := strings.Cut(text, ":")
	switch {
	case name == "":
		return usagef("a login needs a name: give NAME or NAME:PASSWORD")
	case !whole && !isTerminal(os.Stdin):
		return usagef("there is no terminal to ask for the password of %q: set PICKET_USER to NAME:PASSWORD, in place of --user", name)
	case !whole:
		var err error
		if password, err = readPassword("Password of " + name); err != nil {
			return err
		}
	}
	l.name, l.password = name, password
	return nil
}

// readPassword asks at a terminal, and otherwise takes a line of stdin.
func readPassword(prompt string) (string, error) {
	if !isTerminal(os.Stdin) {
		for first, err := range lines(context.Background(), os.Stdin) {
			return string(first.text), err
		}
		return "", nil
	}
	fmt.Fprintf(os.Stderr, "%s: ", prompt)
	typed, err := term.ReadPassword(int(os.Stdin.Fd()))
	fmt.Fprintln(os.Stderr)
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	return string(typed), nil
}
