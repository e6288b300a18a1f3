package test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket/buckettest"
)

const bucketName = "picket"

// program finds a server that make test has installed, or one on the PATH.
func program(tb testing.TB, name string) string {
	installed, err := filepath.Abs(filepath.Join("..", ".tools", "servers", "bin", name))
	require.NoError(tb, err)
	for _, candidate := range []string{installed, name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	skip(tb, name+" is not installed")
	return ""
}

// skip ends a test that this machine cannot run. In CI that is a failure.
func skip(tb testing.TB, why string) {
	require.NotEqual(tb, "true", os.Getenv("CI"), why)
	tb.Skip(why)
}

func freeAddress(tb testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	require.NoError(tb, listener.Close())
	return listener.Addr().String()
}

// background runs cmd until the test ends, and shows its output if the test fails.
func background(tb testing.TB, cmd *exec.Cmd) {
	log, err := os.Create(filepath.Join(tb.TempDir(), "log"))
	require.NoError(tb, err)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(tb, cmd.Start())
	tb.Cleanup(func() {
		kill(cmd)
		require.NoError(tb, log.Close())
		if out, err := os.ReadFile(log.Name()); err == nil && tb.Failed() {
			tb.Logf("%s:\n%s", cmd, out[max(0, len(out)-8000):])
		}
	})
}

// kill ends a process that may have ended already, which is all that the errors say.
func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

// await polls until a server has come up.
func await(tb testing.TB, ready func() error) {
	tb.Helper()
	require.EventuallyWithT(tb, func(t *assert.CollectT) { assert.NoError(t, ready()) }, time.Minute, 50*time.Millisecond)
}

func getOK(url string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

func s3Client(tb testing.TB) *s3.Client {
	cfg, err := config.LoadDefaultConfig(tb.Context(), config.WithRetryMaxAttempts(1))
	require.NoError(tb, err)
	return s3.NewFromConfig(cfg, func(o *s3.Options) { o.UsePathStyle = true })
}

func makeBucket(ctx context.Context, client *s3.Client) error {
	_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(bucketName)})
	return err
}

// A minio is a server with one bucket, which the AWS SDK is pointed at.
type minio struct {
	tb           testing.TB
	dir, address string
	process      *exec.Cmd
}

func startMinIO(tb testing.TB) *minio {
	m := &minio{tb: tb, dir: tb.TempDir(), address: freeAddress(tb)}
	buckettest.UseEndpoint(tb, "http://"+m.address)
	m.start()
	require.NoError(tb, makeBucket(tb.Context(), s3Client(tb)))
	return m
}

func (m *minio) start() {
	m.process = runMinIO(m.tb, m.dir, m.address, buckettest.AccessKey, buckettest.SecretKey)
}

// runMinIO returns once a server has finished starting. It answers S3's requests before that, but it may
// then put back a bucket that has just been deleted: see TestABucketThatIsDeletedUnderAWriter.
func runMinIO(tb testing.TB, dir, address, user, password string) *exec.Cmd {
	server := exec.Command(program(tb, "minio"), "server", "--quiet", "--address", address,
		"--certs-dir", filepath.Join(dir, "certs"), filepath.Join(dir, "data"))
	server.Env = []string{
		"HOME=" + dir, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
		"MINIO_ROOT_USER=" + user, "MINIO_ROOT_PASSWORD=" + password,
	}
	background(tb, server)
	// Unlike live and ready, this check waits for the buckets and the accounts to be loaded.
	await(tb, func() error { return getOK("http://" + address + "/minio/health/cluster") })
	return server
}

func startGarage(t *testing.T) {
	garage, dir, address := program(t, "garage"), t.TempDir(), freeAddress(t)
	settings := filepath.Join(dir, "garage.toml")
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, `
metadata_dir = "%s/meta"
data_dir = "%[1]s/data"
replication_factor = 1
rpc_bind_addr = %[2]q
rpc_public_addr = %[2]q
rpc_secret = %[3]q
[s3_api]
s3_region = "us-east-1"
api_bind_addr = %[4]q
`, dir, freeAddress(t), buckettest.SecretKey, address), 0o600))
	background(t, exec.Command(garage, "-c", settings, "server"))

	admin := func(args string) (string, error) {
		out, err := exec.Command(garage, append([]string{"-c", settings}, strings.Fields(args)...)...).Output()
		return string(out), err
	}
	await(t, func() error { _, err := admin("status"); return err })
	id, err := admin("node id -q")
	require.NoError(t, err)
	for _, args := range []string{
		"layout assign -z here -c 1G " + id[:16], "layout apply --version 1", "bucket create " + bucketName,
		"key import --yes " + buckettest.AccessKey + " " + buckettest.SecretKey,
		"bucket allow --read --write --key " + buckettest.AccessKey + " " + bucketName,
	} {
		_, err := admin(args)
		require.NoError(t, err, args)
	}
	buckettest.UseEndpoint(t, "http://"+address)
}
