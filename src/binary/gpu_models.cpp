#include "binary/gpu_models.hpp"

#include <algorithm>
#include <array>

namespace glowplug {

// A letter after a model's number can mean another chip, as in M2000M and RTX 6000D, so each such name is listed.
std::span<const GpuSeries> gpu_series() {
  static constexpr auto all = std::to_array<GpuSeries>({
      {20, "Tesla", "C2050,C2070,C2075,M2050,M2070,M2090"},
      {20, "GTX", "470,480,570,580,590"},
      {21, "GTX", "460,550,560"},
      {30, "Tesla", "K8,K10"},
      {30, "GRID", "K1,K2,K340,K520"},
      {30, "Quadro",
       "K420,K600,K2000,K2000D,K4000,K4200,K5000,K1000M,K1100M,K2000M,K2100M,K3000M,K3100M,K4000M,K4100M,K5000M,"
       "K5100M"},
      {30, "GT", "650M,750M,755M"},
      {30, "GTX", "650,660,670,680,690,760,770,660M,680M,760M,765M,770M,780M,860M,870M,880M"},
      {32, "Jetson", "TK1"},
      {35, "Tesla", "K20,K20c,K20m,K20s,K20X,K20Xm,K40,K40c,K40d,K40m,K40s,K40st,K40t"},
      {35, "Quadro", "K5200,K6000,K510M,K610M"},
      {35, "GT", "710,920M"},
      {35, "GTX", "780,TITAN Black,TITAN Z"},
      {35, "", "GTX TITAN"},
      {37, "Tesla", "K80"},
      {50, "Tesla", "M10"},
      {50, "", "GRID M40,830M,840M,845M,920MX,930M,930MX,940M,940MX,945M,MX110,MX130"},
      {50, "Quadro", "K620,K1200,K2200,K620M,K2200M,M520,M620,M1200,M500M,M600M,M1000M,M2000M,M2000 Mobile"},
      {50, "GTX", "745,750,850M,860M,950M,960M,950 Mobile,960 Mobile"},
      {52, "Tesla", "M4,M6,M40,M60"},
      {52, "Quadro", "M2000,M2200,M4000,M5000,M5500,M6000,M3000M,M4000M,M5000M"},
      {52, "GTX", "750 v2,950,960,970,980,965M,970M,980M,TITAN X"},
      {53, "Jetson", "TX1,Nano"},
      {60, "Tesla", "P100"},
      {60, "Quadro", "GP100"},
      {61, "Tesla", "P4,P6,P10,P40"},
      {61, "Quadro", "P400,P500,P520,P600,P620,P1000,P2000,P2200,P3000,P3200,P4000,P4200,P5000,P5200,P6000"},
      {61, "GT", "1010,1030"},
      {61, "GTX", "1050,1060,1070,1080"},
      {61, "", "TITAN X Pascal,TITAN Xp,MX150,MX230,MX250,MX330,MX350,P102-100,P104-100,P106-090,P106-100"},
      {62, "Jetson", "TX2,TX2i"},
      {70, "Tesla", "V100,V100S,PG500-216,PG503-216"},
      {70, "GRID", "V100D,V100DX,V100X"},
      {70, "Quadro", "GV100"},
      {70, "", "TITAN V"},
      {72, "Jetson", "Xavier,AGX Xavier"},
      {75, "Tesla", "T4,T4G,T10,T40"},
      {75, "Quadro", "T400,T400E,T500,T550,T600,T1000,T1200,T2000,RTX 3000,RTX 4000,RTX 5000,RTX 6000,RTX 8000"},
      {75, "GTX", "1630,1650,1660"},
      {75, "RTX", "2060,2070,2080"},
      {75, "CMP", "30HX,40HX,50HX"},
      {75, "", "TITAN RTX,MX450,MX550"},
      {80, "", "A100,A100X,A800,AX800,A30,A30X,PG506-232,PG509-210"},
      {80, "GRID", "A100A,A100B,A100D,A100DX"},
      {80, "CMP", "170HX"},
      {86, "", "A2,A10,A10G,A10M,A16,A40,MX570,MX570 A"},
      {86, "RTX", "A400,A500,A1000,A2000,A3000,A4000,A4000H,A4500,A5000,A5500,A6000,2050,3050,3060,3070,3080,3090"},
      {86, "CMP", "70HX,90HX"},
      {87, "Jetson", "Orin,AGX Orin,Orin Nano"},
      {89, "",
       "L2,L4,L20,L40,L40G,L40S,RTX 500 Ada,RTX 1000 Ada,RTX 2000 Ada,RTX 2000E Ada,RTX 3000 Ada,RTX 3500 Ada,"
       "RTX 4000 Ada,RTX 4500 Ada,RTX 5000 Ada,RTX 5880 Ada,RTX 6000 Ada"},
      {89, "RTX", "3050 A,4050,4060,4070,4080,4090,4090 D"},
      {90, "", "H20,H20-3e,H100,H100L,H200,H800,H800L,GH200"},
      {100, "", "B100,B200,GB200"},
      {103, "", "B300,GB300"},
      {107, "Vera", "Rubin"},
      {110, "Jetson", "Thor,AGX Thor,T4000,T5000"},
      {120, "RTX",
       "5050,5060,5070,5080,5090,5090 D,6000D,PRO 500,PRO 1000,PRO 2000,PRO 3000,PRO 4000,PRO 4500,PRO 5000,PRO 6000,"
       "PRO 6000D,6000 PRO"},
      {120, "", "RTX 4000 Blackwell,RTX 5000 Blackwell,RTX 6000 Blackwell"},
      {121, "", "GB10,DGX Spark"},
  });
  return all;
}

// Those of AWS and Google Cloud. Azure's names hold the model's.
std::span<const CloudMachines> cloud_machines() {
  static constexpr auto all = std::to_array<CloudMachines>({
      {37, "p2."},
      {52, "g3.,g3s."},
      {70, "p3.,p3dn."},
      {75, "g4dn.,g5g."},
      {80, "p4d.,p4de.,a2-highgpu,a2-megagpu,a2-ultragpu"},
      {86, "g5."},
      {89, "g6.,g6e.,g6f.,gr6.,g2-standard"},
      {90, "p5.,p5e.,p5en.,a3-highgpu,a3-megagpu,a3-ultragpu,a3-edgegpu"},
      {100, "p6-b200.,p6e-gb200.,a4-highgpu,a4x-highgpu"},
      {103, "p6-b300."},
      {120, "g7e.,g4-standard"},
  });
  return all;
}

std::string_view generation_of(int capability) {
  const bool has_no_models = capability == 88 || capability == 101;
  if (!has_no_models && std::ranges::count(gpu_series(), capability, &GpuSeries::capability) == 0) return "";
  static constexpr auto firsts = std::to_array<std::pair<int, std::string_view>>({{110, "Blackwell"},
                                                                                  {107, "Rubin"},
                                                                                  {100, "Blackwell"},
                                                                                  {90, "Hopper"},
                                                                                  {89, "Ada"},
                                                                                  {80, "Ampere"},
                                                                                  {75, "Turing"},
                                                                                  {70, "Volta"},
                                                                                  {60, "Pascal"},
                                                                                  {50, "Maxwell"},
                                                                                  {30, "Kepler"},
                                                                                  {20, "Fermi"}});
  return std::ranges::find_if(firsts, [&](const auto& first) { return capability >= first.first; })->second;
}

}  // namespace glowplug
