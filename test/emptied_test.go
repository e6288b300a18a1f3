package test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/drivers"
)

// MinIO takes the renewal of a lease that is gone for its creation, so no condition fails there.
func TestANodeOnMinIONoticesThatItsStoreIsEmptied(t *testing.T) {
	startMinIO(t)
	n := startNode(t, s3Store, "--lease", "6s")[0]
	n.run("put", "a", "1")
	location, err := bucket.Parse(s3Store)
	require.NoError(t, err)
	require.NoError(t, drivers.Destroy(t.Context(), location))

	await(t, func() error {
		response, err := http.Get("http://" + n.address + "/health")
		if err != nil {
			return err
		}
		health, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		if response.StatusCode == http.StatusOK || !strings.Contains(string(health), "emptied while it was in use") {
			return fmt.Errorf("its health is %s", health)
		}
		return nil
	})
}
