package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// configFlag names the settings file.
const configFlag = "config"

// A setting is a value for a flag, from elsewhere than the command line.
type setting struct {
	flag *pflag.Flag
	// origin is a variable, or a file and a line.
	origin string
	// text is as on the command line. It counts if list is nil.
	text string
	list []string
}

// settings are in order of precedence.
type settings []setting

// fillFlags sets the flags that the command line left out, from the environment and then the file. It returns the settings that it used.
func fillFlags(flags *pflag.FlagSet) (settings, error) {
	used, err := environmentSettings(flags).apply()
	if err != nil {
		return nil, err
	}
	path := flags.Lookup(configFlag).Value.String()
	if path == "" {
		return used, nil
	}
	inFile, err := readSettings(path, flags)
	if err != nil {
		return nil, err
	}
	usedFromFile, err := inFile.apply()
	return append(used, usedFromFile...), err
}

// environmentSettings goes by the flags, and takes no offence at other variables with the prefix: other commands
// have their own, and Kubernetes adds some for a service named picket. An empty variable counts as unset.
func environmentSettings(flags *pflag.FlagSet) (found settings) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "PICKET_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		text := os.Getenv(variable)
		if text != "" && flag.Name != "help" {
			found = append(found, setting{flag: flag, origin: variable, text: text})
		}
	})
	return found
}

// apply passes over the flags that are given already, and makes the others count as given.
func (all settings) apply() (used settings, _ error) {
	for _, s := range all {
		if s.flag.Changed {
			continue
		}
		if err := s.set(); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", s.origin, s.flag.Name, err)
		}
		s.flag.Changed = true
		used = append(used, s)
	}
	return used, nil
}

func (s setting) set() error {
	if s.list != nil {
		value, ok := s.flag.Value.(pflag.SliceValue)
		if !ok {
			return errors.New("it takes one value, and not a list")
		}
		return value.Replace(s.list)
	}
	err := s.flag.Value.Set(s.text)
	switch {
	case err == nil:
		return nil
	case s.flag.Value.Type() == "bool":
		return fmt.Errorf("%q is not true or false", s.text)
	case s.flag.Value.Type() == "duration":
		return fmt.Errorf("%q is not a duration such as 30s or 1h30m", s.text)
	case s.flag.Value.Type() == "int" && errors.Is(err, strconv.ErrSyntax):
		return fmt.Errorf("%q is not a whole number", s.text)
	}
	return err
}

// explain adds where the settings came from to a failure to start, which may be about a flag that no one typed.
func (all settings) explain(err error) error {
	if len(all) == 0 {
		return err
	}
	origins := make([]string, len(all))
	for i, s := range all {
		origins[i] = fmt.Sprintf("--%s from %s", s.flag.Name, s.origin)
	}
	return fmt.Errorf("%w\nIt took %s", err, strings.Join(origins, ", "))
}
