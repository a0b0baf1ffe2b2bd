package main

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/localcluster"
)

// scrapes are enough for one of them to meet a heap that is already near its next collection.
const scrapes = 5

// scrape reads the metrics of the operators and the gateways, which takes memory of them. It
// returns the most series that one has.
func (r *rig) scrape(ctx context.Context) (most int, err error) {
	var pods corev1.PodList
	if err := r.client.List(ctx, &pods, client.InNamespace(catnapNamespace)); err != nil {
		return 0, err
	}
	token, err := localcluster.MetricsToken(ctx, r.client, catnapNamespace)
	if err != nil {
		return 0, err
	}
	for _, pod := range pods.Items {
		for range scrapes {
			series, err := countSeries(ctx, net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(control.MetricsPort)), token)
			if err != nil {
				return 0, fmt.Errorf("scraping %s: %w", pod.Name, err)
			}
			most = max(most, series)
		}
	}
	return most, nil
}

func countSeries(ctx context.Context, address, token string) (series int, err error) {
	resp, err := get(ctx, "http://"+address+"/metrics", http.Header{"Authorization": {"Bearer " + token}})
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("status %d", resp.StatusCode)
	}
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		if !strings.HasPrefix(lines.Text(), "#") {
			series++
		}
	}
	return series, lines.Err()
}

// get goes through no proxy, whatever the environment names.
func get(ctx context.Context, url string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
}
