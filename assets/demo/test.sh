failed=0
count=0
expect() {
  count=$((count + 1))
  got=$(sh total.sh "$2" "$3")
  if [ "$got" = "$4" ]; then
    echo "ok $count - $1"
  else
    echo "not ok $count - $1 # expected $4, got $got"
    failed=1
  fi
}
expect "three items" 250 3 750
expect "twenty get the discount" 100 20 1800
expect "ten get the discount" 100 10 900
echo "1..$count"
exit "$failed"
