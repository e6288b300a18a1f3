package test

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// line is written apart from the command's own, as a user's script would be.
type line struct {
	Key    string  `json:"key"`
	Text   *string `json:"value,omitempty"`
	Binary []byte  `json:"value_base64,omitempty"`
}

type digests map[string][sha256.Size]byte

func writeGoSource(t *testing.T, path string) digests {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	file, err := os.Create(path)
	require.NoError(t, err)
	source, want := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src")), digests{}
	require.NoError(t, fs.WalkDir(source, ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(source, key)
		if err != nil {
			return err
		}
		want[key] = sha256.Sum256(content)
		if utf8.Valid(content) {
			return json.NewEncoder(file).Encode(line{Key: key, Text: new(string(content))})
		}
		return json.NewEncoder(file).Encode(line{Key: key, Binary: content})
	}))
	require.NoError(t, file.Close())
	return want
}

func TestTheGoSourceTreeGoesInAndComesBack(t *testing.T) {
	startMinIO(t)
	c, input := newCLI(t, s3Store), filepath.Join(t.TempDir(), "src.jsonl")
	want := writeGoSource(t, input)
	require.Greater(t, len(want), 5000)
	c.run("init", "--split-at", "cmd/go,crypto,net")

	importing := c.command("import", input)
	terminal, err := pty.StartWithSize(importing, &pty.Winsize{Rows: 24, Cols: 100})
	require.NoError(t, err)
	screen, _ := io.ReadAll(terminal) // a terminal ends with an error
	require.NoError(t, importing.Wait(), "%s", screen)
	require.NoError(t, terminal.Close())
	require.Regexp(t, `importing +\d+% \|`, string(screen))
	require.Contains(t, string(screen), fmt.Sprintf("imported %d keys", len(want)))

	require.NoError(t, os.RemoveAll(c.cache))
	got := digests{}
	for lines := json.NewDecoder(strings.NewReader(c.run("export"))); lines.More(); {
		var l line
		require.NoError(t, lines.Decode(&l))
		if l.Text != nil {
			l.Binary = []byte(*l.Text)
		}
		got[l.Key] = sha256.Sum256(l.Binary)
	}
	require.Equal(t, want, got)
	require.Contains(t, c.run("check"), "iB: ok")
}

func peakMegabytes(cmd *exec.Cmd) float64 {
	usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss) / 1e6
	}
	return float64(usage.Maxrss) * 1024 / 1e6
}

type byteCount int64

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

// BenchmarkImportAndScan2GB takes values that do not compress, under keys in no order.
func BenchmarkImportAndScan2GB(b *testing.B) {
	const values, size = 2_000_000, 1000
	for b.Loop() {
		c := newCLI(b, b.TempDir())
		importing := c.command("import", "-")
		importing.Stderr = os.Stderr
		stdin, err := importing.StdinPipe()
		require.NoError(b, err)
		require.NoError(b, importing.Start())
		input, random, value := bufio.NewWriterSize(stdin, 1<<20), rand.NewChaCha8([32]byte{}), make([]byte, size)
		lines := json.NewEncoder(input)
		for range values {
			_, _ = random.Read(value) // it never fails
			require.NoError(b, lines.Encode(line{Key: fmt.Sprintf("%016x", random.Uint64()), Binary: value}))
		}
		require.NoError(b, input.Flush())
		require.NoError(b, stdin.Close())
		require.NoError(b, importing.Wait())
		b.ReportMetric(b.Elapsed().Seconds(), "import-s")

		var printed byteCount
		scanning := c.command("scan", "--json")
		scanning.Stdout, scanning.Stderr = &printed, os.Stderr
		require.NoError(b, scanning.Run())
		require.Greater(b, printed, byteCount(values*size))
		b.ReportMetric(peakMegabytes(importing), "import-MB")
		b.ReportMetric(peakMegabytes(scanning), "scan-MB")
	}
}
