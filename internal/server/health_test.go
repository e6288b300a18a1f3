package server

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/testing/sim"
)

func TestSerializableHealthIsOfTheNodeAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := sim.NewCluster(t.Context(), 1, []string{"b", "c", "d", "e", "f"})
		defer c.Close()
		require.NoError(t, c.StartAll("n1", "n2", "n3"))
		s := &Server{Member: c.Machines[0].Member()}
		health := func(query string) int {
			response := httptest.NewRecorder()
			s.health(response, httptest.NewRequest(http.MethodGet, "/health?"+query, nil))
			return response.Code
		}
		require.Equal(t, http.StatusOK, health("exclude=NOSPACE"))

		c.Cut("n1", "n2", true)
		require.Equal(t, http.StatusServiceUnavailable, health(""))
		require.Equal(t, http.StatusServiceUnavailable, health("serializable=false"))
		require.Equal(t, http.StatusOK, health("exclude=NOSPACE&serializable=true"))

		c.Machines[0].FailBucket(100)
		time.Sleep(10 * time.Second)
		require.Equal(t, http.StatusServiceUnavailable, health(""))
		require.Equal(t, http.StatusOK, health("serializable=true"), "a node that is restarted now could not start")

		<-c.Machines[0].Stop()
		require.Equal(t, http.StatusServiceUnavailable, health("serializable=true"))
	})
}
