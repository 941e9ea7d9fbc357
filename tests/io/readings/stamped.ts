@timeStamps true
@classLabel true up down
@data
(1,1.5),(2,2.5),(3,3.5):(1,10),(2,20),(3,30):up
(3,4.5),(1,6.5),(2,5.5):(1,60),(3,40):down
