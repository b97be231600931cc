failed=0
expect() {
  got=$(sh total.sh "$2" "$3")
  if [ "$got" = "$4" ]; then
    printf '\033[32mok\033[0m   %s\n' "$1"
  else
    printf '\033[31mFAIL\033[0m %s: expected %s, got %s\n' "$1" "$4" "$got"
    failed=1
  fi
}
expect "three items" 250 3 750
expect "twenty get the discount" 100 20 1800
expect "ten get the discount" 100 10 900
exit "$failed"
