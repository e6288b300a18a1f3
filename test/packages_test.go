package test

import (
	"crypto/x509"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	releaseVersion = "v1.2.3-rc.1"
	releaseName    = "picket_1.2.3-rc.1"
	packageName    = releaseName + "_linux_" + runtime.GOARCH
)

func TestAReleasesPackagesInstallAndServe(t *testing.T) {
	if runtime.GOOS != "linux" {
		skip(t, "the packages are for Linux")
	}
	program(t, "dpkg-deb")
	dist := t.TempDir()
	// With paths trimmed, every dependency would be compiled a second time.
	shell{t, "..", nil}.run(program(t, "make"), "release", "VERSION="+releaseVersion, "PLATFORMS=linux/"+runtime.GOARCH, "DIST="+dist, "TRIMPATH=false")
	checked := shell{t, dist, nil}.run("sha256sum", "--check", releaseName+"_checksums.txt")
	require.Equal(t, 3, strings.Count(checked, packageName), checked)

	path := filepath.Join(dist, packageName)
	t.Run("archive", func(t *testing.T) {
		requireVersion(t, filepath.Join(untar(t, path+".tar.gz"), packageName, "picket"))
	})
	t.Run("deb", func(t *testing.T) { testDeb(t, path+".deb") })
	t.Run("image", func(t *testing.T) { testImage(t, path+".image.tar") })
}

func untar(t *testing.T, archive string) (dir string) {
	dir = t.TempDir()
	shell{t, dir, nil}.run("tar", "--extract", "--file", archive)
	return dir
}

func readText(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func requireVersion(t *testing.T, program string) {
	require.JSONEq(t, `{"version":"`+releaseVersion+`"}`, shell{t, ".", nil}.run(program, "version", "--json"))
}

// requireServes runs a node on a free port, writes through it, and stops it as a service manager does.
func requireServes(t *testing.T, serve *exec.Cmd) {
	address := freeAddress(t)
	serve.Env = append(serve.Env, "PICKET_LISTEN="+address)
	background(t, serve)
	await(t, func() error { return getOK("http://" + address + "/readyz") })
	client := newCLI(t, "")
	client.run("put", "--endpoints", address, "stock", "7")
	require.Equal(t, "7", strings.TrimSpace(client.run("get", "--endpoints", address, "stock")))
	require.NoError(t, serve.Process.Signal(syscall.SIGTERM))
	require.NoError(t, serve.Wait())
}

// unitValue returns the words of a setting in a systemd unit.
func unitValue(t *testing.T, unit, key string) []string {
	match := regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindStringSubmatch(unit)
	require.NotNil(t, match, key)
	return strings.Fields(match[1])
}

// testDeb runs nothing as root, so that nothing can change this machine.
func testDeb(t *testing.T, built string) {
	root := postgresDir(t)
	deb := filepath.Join(root, "picket.deb")
	require.NoError(t, os.WriteFile(deb, []byte(readText(t, built)), 0o644))
	run := func(program string, args ...string) string {
		out, err := unprivileged(root, program, args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	dpkg := func(args ...string) string {
		return run(program(t, "dpkg"), append([]string{
			"--root", root, "--log", filepath.Join(root, "dpkg.log"), "--force-not-root", "--force-script-chrootless", "--force-bad-path",
		}, args...)...)
	}
	run("mkdir", "-p", "var/lib/dpkg")
	dpkg("--install", deb)
	require.Contains(t, dpkg("--status", "picket"), "Version: 1.2.3~rc.1\n")
	requireVersion(t, filepath.Join(root, "usr/bin/picket"))

	// The settings move into the root. A path outside the unit's own folder would be read-only to the service.
	unit := readText(t, root, "usr/lib/systemd/system/picket.service")
	state, settingsFile := "/var/lib/"+unitValue(t, unit, "StateDirectory")[0], filepath.Join(root, "etc/picket/picket.yaml")
	settings := readText(t, settingsFile)
	for _, key := range []string{"store", "cache-dir"} {
		require.Contains(t, settings, "\n"+key+": "+state+"/")
	}
	require.Contains(t, settings, "\nlisten: 127.0.0.1:2379\n")
	settings = strings.ReplaceAll(settings, state, root+state)
	require.NoError(t, os.WriteFile(settingsFile, []byte(settings), 0o644))
	run("mkdir", root+state)

	execStart := strings.Join(unitValue(t, unit, "ExecStart"), " ")
	rooted := strings.ReplaceAll(" "+execStart, " /", " "+root+"/")
	command := strings.Fields(rooted)
	requireServes(t, unprivileged(root, command[0], command[1:]...))

	t.Run("unit", func(t *testing.T) {
		analyze, err := exec.LookPath("systemd-analyze")
		if err != nil {
			skip(t, "systemd-analyze is not installed")
		}
		file := filepath.Join(root, "picket.service")
		require.NoError(t, os.WriteFile(file, []byte(strings.Replace(unit, execStart, rooted, 1)), 0o644))
		// An unknown key is only a warning, and so are the faults of this machine's own units.
		out, err := unprivileged(root, analyze, "verify", file).CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.NotContains(t, string(out), "picket.service")
	})

	dpkg("--install", deb)
	require.Equal(t, settings, readText(t, settingsFile), "an upgrade keeps the operator's settings")
	dpkg("--purge", "picket")
	require.NoFileExists(t, command[0])
	require.DirExists(t, root+state+"/data")
}

func testImage(t *testing.T, tarball string) {
	dir := untar(t, tarball)
	var manifest []struct {
		Config           string
		RepoTags, Layers []string
	}
	require.NoError(t, json.Unmarshal([]byte(readText(t, dir, "manifest.json")), &manifest))
	require.Len(t, manifest, 1)
	require.Equal(t, []string{"picket:" + releaseVersion}, manifest[0].RepoTags)
	var image struct {
		OS, Architecture string
		Config           struct {
			User, WorkingDir     string
			Entrypoint, Cmd, Env []string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(readText(t, dir, manifest[0].Config)), &image))
	require.Equal(t, "linux/"+runtime.GOARCH, image.OS+"/"+image.Architecture)
	config := image.Config
	require.Equal(t, "65532:65532", config.User)

	require.Len(t, manifest[0].Layers, 1)
	root := t.TempDir()
	listing := shell{t, root, nil}.run("tar", "--extract", "-vv", "--numeric-owner", "--no-same-owner", "--file", filepath.Join(dir, manifest[0].Layers[0]))
	require.Regexp(t, `(?m)^drwx\S+ 65532/65532 .* `+config.WorkingDir[1:]+`/$`, listing, "the user can write where it starts")
	roots := readText(t, root, "etc/ssl/certs/ca-certificates.crt")
	require.True(t, x509.NewCertPool().AppendCertsFromPEM([]byte(roots)))
	require.Greater(t, strings.Count(roots, "BEGIN CERTIFICATE"), 50)

	command := slices.Concat(config.Entrypoint, config.Cmd)
	requireVersion(t, root+command[0])
	serve := exec.Command(root+command[0], command[1:]...)
	serve.Dir = root + config.WorkingDir
	for _, variable := range config.Env {
		serve.Env = append(serve.Env, strings.Replace(variable, "=/", "="+root+"/", 1))
	}
	requireServes(t, serve)
	require.DirExists(t, filepath.Join(serve.Dir, "picket-data"))
}
