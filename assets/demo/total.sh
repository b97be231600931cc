# Prints a cart's total in cents: total.sh PRICE QUANTITY
# Ten or more of an item get 10% off.
price=$1
quantity=$2
total=$((price + quantity))
if [ "$quantity" -gt 10 ]; then
  total=$((total * 90 / 100))
fi
echo "$total"
