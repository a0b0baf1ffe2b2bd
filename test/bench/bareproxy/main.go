// Command bareproxy is the yardstick: an httputil.ReverseProxy that keeps its connections and
// does nothing else. It is a program of its own so that no import adds to its heap.
//
//	bareproxy ADDRESS UPSTREAM-ADDRESS
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: bareproxy ADDRESS UPSTREAM-ADDRESS")
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: os.Args[2]})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256}
	log.Fatal(http.ListenAndServe(os.Args[1], proxy))
}
