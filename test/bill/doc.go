// Package bill tests weir bill with the real binary, on what two routers sent.
package bill
